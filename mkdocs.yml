site_name: bnlearn-params
site_description: Learn the parameters of Bayesian networks, and query them exactly.
use_directory_urls: false  # so that site/index.html also opens from disk
hooks: [tools/site.py]
extra_css: [site.css]
watch: [bnlearn_params]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site fetches nothing from elsewhere
  icon: {logo: material/graph-outline}
  palette: {primary: blue grey, accent: blue}
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: true
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - toc: {permalink: true, toc_depth: 2}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Studies:
      - Asia and Alarm: studies/asia-alarm.md
      - Raters with no gold standard: studies/raters.md
      - A treatment effect: studies/treatment.md
      - A weighted survey: studies/survey.md
      - A cohort over time: studies/cohort.md
  - Fit a model:
      - Estimators and priors: estimators.md
      - Missing data: missing-data.md
      - Numeric columns: numbers.md
      - Regressions and effects: regressions.md
      - Expert knowledge: knowledge.md
      - An expert's file: experts.md
      - Hidden nodes: hidden.md
      - Data over time: time.md
      - Surveys: surveys.md
      - Large data and speed: large-data.md
  - Use a model:
      - Queries and predictions: queries.md
      - Intervals: error-bars.md
      - Forecasts: forecasts.md
      - Scores, checks and the report: judging.md
      - The command: command.md
      - Coming from another program: migrating.md
  - Reference:
      - The default priors: default-priors.md
      - Data files: data-files.md
      - Network files: files.md
      - The model file: model-file.md
      - Limits: limits.md
      - Example data: datasets/README.md
      - Example networks: structures/README.md
  - API:
      - Conventions: api.md
      - Graphs and data: api/inputs.md
      - Fitting and validating: api/learning.md
      - Asking: api/inference.md
      - Results: api/results.md
      - Files and other libraries: api/files.md
      - kinds: api/kinds.md
      - priors: api/priors.md
      - constraints: api/constraints.md
      - plot: api/plot.md
      - settings: api/settings.md
      - Errors and warnings: api/errors.md
  - Benchmarks:
      - Summary: benchmarks.md
      - Speed on tables: benchmarks/speed.md
      - Speed on other models: benchmarks/models.md
      - Size and start-up: benchmarks/size.md
      - Accuracy: benchmarks/accuracy.md
      - Coverage of intervals: benchmarks/coverage.md
      - Tests, warnings and files: benchmarks/checks.md
  - Architecture: architecture.md
