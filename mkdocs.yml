site_name: textgym
strict: true
hooks: [tools/site_hooks.py]
theme: {name: readthedocs, navigation_depth: 2}
markdown_extensions: [{toc: {permalink: true}}]
validation: {anchors: warn, unrecognized_links: warn, nav: {omitted_files: ignore}}
nav:
  - index.md
  - tutorial.md
  - Guides: [envs.md, rewards.md, designing.md, lab.md, data.md, training.md, agents.md, transformers.md, chat.md, extending.md, methods.md]
  - Figures: [results.md, reproductions.md, speed.md, benchmarks.md]
  - Reference: [all-envs.md, all-rewards.md, commands.md, formats.md, limits.md, api.md]
  - CONTRIBUTING.md
  - CHANGELOG.md
