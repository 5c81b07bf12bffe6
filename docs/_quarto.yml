project:
  type: website
  output-dir: _docs
  render: [index.md, CONTRIBUTING.md, docs/*.md, "nbs/**/*.ipynb"]

execute:
  enabled: false

format:
  html:
    theme: cosmo
    toc: true
    grid:
      body-width: 1100px
    html-math-method: mathml

website:
  title: vida-panda
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.md
      - section: Manual
        contents: docs/*.md
      - section: Tutorials
        contents: nbs/tutorials/*.ipynb
      - section: Experiments
        contents: nbs/experiments/*.ipynb
      - auto: nbs/library
      - CONTRIBUTING.md
