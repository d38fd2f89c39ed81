import reactHooks from 'eslint-plugin-react-hooks';
import typescript from 'typescript-eslint';

export default typescript.config(
  typescript.configs.recommendedTypeChecked,
  reactHooks.configs['recommended-latest'],
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      eqeqeq: 'error',
      'no-restricted-syntax': [
        'error',
        {
          selector: 'Identifier[name="innerHTML"], JSXIdentifier[name="dangerouslySetInnerHTML"]',
          message: "Do not insert HTML: a user's text must stay text.",
        },
      ],
    },
  },
);
