import { LabIcon } from '@jupyterlab/ui-components';

/** One step that forks into two, which join again. */
export const kaleIcon = new LabIcon({
  name: 'kale-ext:pipeline',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g fill="none"><path class="jp-icon3" stroke="#616161" stroke-width="1.8" d="M12 4 4.5 12 12 20l7.5-8z"/></g>
    <g class="jp-icon3" fill="#616161">
      <circle cx="12" cy="4" r="3"/><circle cx="4.5" cy="12" r="3"/>
      <circle cx="19.5" cy="12" r="3"/><circle cx="12" cy="20" r="3"/>
    </g>
  </svg>`,
});
