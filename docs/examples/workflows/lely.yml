# Save this as .github/workflows/lely.yml. It serves one project, or every project of a monorepo.
# It needs three environments: `plan` with credentials that can only read, `prod` with those that
# deploy (limit it to the branch main), and `prod-approval` with required reviewers.
name: lely

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      project: {description: The folder of the project to plan again, default: .}
      allow: {description: "Consent to destructive changes, as STEP[:KEY]", default: ""}

permissions:
  contents: read

jobs:
  projects:
    if: github.event_name != 'workflow_dispatch'
    runs-on: ubuntu-latest
    outputs:
      list: ${{ steps.lely.outputs.projects }}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        id: lely
        with:
          command: projects
          target: prod
          changed-since: ${{ github.event.pull_request.base.sha || github.event.before }}

  plan:
    needs: projects
    if: github.event_name == 'pull_request' && needs.projects.outputs.list != '[]'
    runs-on: ubuntu-latest
    environment: plan
    strategy:
      fail-fast: false
      matrix:
        project: ${{ fromJSON(needs.projects.outputs.list) }}
    concurrency:  # or an older push's plan could end last, and replace the comment
      group: lely-plan-${{ github.event.number }}-${{ matrix.project.path }}
      cancel-in-progress: true
    permissions:
      contents: read
      pull-requests: write
    env: &credentials
      DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
      DATABRICKS_CLIENT_ID: ${{ vars.DATABRICKS_CLIENT_ID }}
      DATABRICKS_CLIENT_SECRET: ${{ secrets.DATABRICKS_CLIENT_SECRET }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        id: lely
        with:
          command: plan
          target: prod
          plugins: stevin
          config: ${{ matrix.project.path }}
          plan-file: plan.json
      - uses: actions/upload-artifact@v4
        if: steps.lely.outputs.plan-digest
        with:
          name: lely-plan-${{ steps.lely.outputs.plan-digest }}
          path: plan.json
          overwrite: true

  # Make this the branch's required check: the jobs of a matrix differ from one change to the next.
  planned:
    needs: [projects, plan]
    if: always() && github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: exit 1

  apply:
    needs: projects
    if: github.event_name == 'push' && needs.projects.outputs.list != '[]'
    runs-on: ubuntu-latest
    environment: prod
    strategy:
      fail-fast: false
      matrix:
        project: ${{ fromJSON(needs.projects.outputs.list) }}
    concurrency: lely-prod-${{ matrix.project.path }}
    permissions:
      contents: read
      actions: read
      pull-requests: write
    env: *credentials
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with:
          command: apply
          target: prod
          plugins: stevin
          config: ${{ matrix.project.path }}
          reviewed: true

  drift:
    needs: projects
    if: github.event_name == 'schedule' && needs.projects.outputs.list != '[]'
    runs-on: ubuntu-latest
    environment: plan
    strategy:
      fail-fast: false
      matrix:
        project: ${{ fromJSON(needs.projects.outputs.list) }}
    env: *credentials
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with:
          command: drift
          target: prod
          plugins: stevin
          config: ${{ matrix.project.path }}

  # By hand, after a direct push or a stale plan: plan, read the summary, approve, apply.
  plan-again:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    environment: plan
    env: *credentials
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with:
          command: plan
          target: prod
          plugins: stevin
          config: ${{ inputs.project }}
          plan-file: plan.json
      - uses: actions/upload-artifact@v4
        with: {name: lely-plan, path: plan.json, overwrite: true}

  approve:
    needs: plan-again
    runs-on: ubuntu-latest
    environment: prod-approval
    steps:
      - run: echo "The plan was approved."

  apply-again:
    needs: approve
    runs-on: ubuntu-latest
    environment: prod
    concurrency: lely-prod-${{ inputs.project }}
    permissions:
      contents: read
      pull-requests: write
    env: *credentials
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: actions/download-artifact@v5
        with: {name: lely-plan}
      - uses: your-org/lely@v1
        with:
          command: apply
          target: prod
          plugins: stevin
          config: ${{ inputs.project }}
          plan-file: plan.json
          allow: ${{ inputs.allow }}
