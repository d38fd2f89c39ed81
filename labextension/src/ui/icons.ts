import { LabIcon } from '@jupyterlab/ui-components';

/** Kale's icon: one step that forks into two, which join again. */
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

/** The icon of the toolbar's run button: two steps that join in a play mark. */
export const runPipelineIcon = new LabIcon({
  name: 'kale-ext:run',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g fill="none"><path class="jp-icon3" stroke="#616161" stroke-width="1.8" d="M13 12 4.5 5M13 12l-8.5 7"/></g>
    <g class="jp-icon3" fill="#616161">
      <circle cx="4.5" cy="5" r="3"/><circle cx="4.5" cy="19" r="3"/><path d="M12 5v14l11-7z"/>
    </g>
  </svg>`,
});

export const pinIcon = new LabIcon({
  name: 'kale-ext:pin',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" d="M6 2h12v2.5h-2V10l3.5 4v2H13v5l-1 2-1-2v-5H4.5v-2L8 10V4.5H6z"/>
  </svg>`,
});
