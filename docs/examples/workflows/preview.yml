# Save this as .github/workflows/preview.yml. Give the environment `preview` credentials that
# cannot reach production: a pull request's code runs with them before anyone has reviewed it.
name: preview

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]

jobs:
  preview:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: preview
    concurrency: lely-preview-${{ github.event.number }}
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with:
          command: ${{ github.event.action == 'closed' && 'destroy' || 'apply' }}
          target: pr_${{ github.event.number }}
          plugins: stevin
          allow: "*"
