name: lely

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

env:
  DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
  DATABRICKS_CLIENT_ID: ${{ vars.DATABRICKS_CLIENT_ID }}
  DATABRICKS_CLIENT_SECRET: ${{ secrets.DATABRICKS_CLIENT_SECRET }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with: {command: plan, target: prod, plugins: stevin, plan-file: plan.json}
      - uses: actions/upload-artifact@v4
        with: {name: "plan-${{ github.event.pull_request.head.sha }}", path: plan.json}

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: lely-prod
    permissions:
      contents: read
      actions: read
      pull-requests: read
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - name: Fetch the plan that was reviewed
        id: reviewed
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0]' > "$RUNNER_TEMP/pull.json"
          head=$(jq -r .head.sha "$RUNNER_TEMP/pull.json")
          run=$(gh run list --workflow lely.yml --event pull_request --commit "$head" --status success \
            --json databaseId --jq '.[0].databaseId')
          gh run download "$run" --name "plan-$head"
          allow=$(jq -r 'if any(.labels[]; .name == "allow-destructive") then "*" else "" end' "$RUNNER_TEMP/pull.json")
          echo "allow=$allow" >> "$GITHUB_OUTPUT"
      - uses: your-org/lely@v1
        with:
          command: apply
          target: prod
          plugins: stevin
          plan-file: plan.json
          allow: ${{ steps.reviewed.outputs.allow }}

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: your-org/lely@v1
        with: {command: drift, target: prod, plugins: stevin}
