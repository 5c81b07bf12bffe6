project:
  output-dir: _docs

website:
  title: "vida-panda"
  site-url: "/"
  description: "Diagnose crop disease with panels of vision-language models"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
