name: lely
description: Plan, apply or check a lely project, and report in the pull request and the job's summary.

inputs:
  command:
    description: plan, apply, drift, restore, destroy, or projects to list a repository's projects.
    required: true
  target:
    description: The target. With `projects`, only those that have it are listed.
    required: true
  plugins:
    description: The built-in plugins to install, such as `stevin bundle` or `stevin[spark]`.
    default: ""
  plan-file:
    description: Where `plan` saves the plan, or the plan that `apply` or `destroy` runs.
    default: ""
  reviewed:
    description: "`true` makes `apply` run the plan that the merged pull request showed."
    default: "false"
  allow:
    description: Consent to destructive changes, one STEP[:KEY] on each line.
    default: ""
  allow-waiting:
    description: The waiting steps that a saved plan may go on through, one on each line.
    default: ""
  vars:
    description: Values for the project's variables, one NAME=VALUE on each line.
    default: ""
  changed-since:
    description: With `projects`, only those whose files have changed since this commit.
    default: ""
  config:
    description: The config file, or its folder. By default, the nearest one.
    default: ""
  working-directory:
    description: Where lely runs.
    default: .
  github-token:
    description: The token that writes the comment and fetches a reviewed plan.
    default: ${{ github.token }}

outputs:
  has-changes:
    description: "`true` if `plan` found anything to do, or `drift` a difference."
    value: ${{ steps.lely.outputs.has-changes }}
  plan-digest:
    description: The digest of the plan. It is empty if nothing was planned, as for a fork.
    value: ${{ steps.lely.outputs.plan-digest }}
  projects:
    description: The JSON list that `projects` found, for a matrix.
    value: ${{ steps.lely.outputs.projects }}

runs:
  using: composite
  steps:
    - name: Install lely
      id: install
      shell: bash
      env:
        PLUGINS: ${{ inputs.plugins }}
      run: |
        read -ra names <<< "${PLUGINS//[$'\n',]/ }"
        # govern needs stevin, which must come from this checkout and not from an index.
        if [[ " ${names[*]}" == *" govern"* && " ${names[*]}" != *" stevin"* ]]; then
          names+=(stevin)
        fi
        python -m pip install --quiet "$GITHUB_ACTION_PATH" \
          "${names[@]/#/$GITHUB_ACTION_PATH/plugins/lely-}"
        if [[ " ${names[*]}" == *" bundle"* ]] && ! command -v databricks > /dev/null; then
          echo "needs-cli=true" >> "$GITHUB_OUTPUT"
        fi
    - name: Install the Databricks CLI
      if: steps.install.outputs.needs-cli == 'true'
      uses: databricks/setup-cli@v1.13.0
    - name: Run lely
      id: lely
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables, so none of them can become shell code.
      env:
        COMMAND: ${{ inputs.command }}
        TARGET: ${{ inputs.target }}
        PLAN_FILE: ${{ inputs.plan-file }}
        REVIEWED: ${{ inputs.reviewed }}
        ALLOW: ${{ inputs.allow }}
        ALLOW_WAITING: ${{ inputs.allow-waiting }}
        VARS: ${{ inputs.vars }}
        CHANGED_SINCE: ${{ inputs.changed-since }}
        CONFIG: ${{ inputs.config }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        if [[ $COMMAND == projects ]]; then
          list=$(lely projects --format=json "--target=$TARGET" ${CHANGED_SINCE:+"--changed-since=$CHANGED_SINCE"})
          echo "projects=${list//$'\n'/}" >> "$GITHUB_OUTPUT"
          exit
        fi
        args=("--target=$TARGET" --ci ${CONFIG:+"--config=$CONFIG"})
        each_line() { while read -r line; do args+=(${line:+"$1=$line"}); done <<< "$2"; }
        each_line --var "$VARS"
        case "$COMMAND" in
          plan) args+=(--detailed-exitcode ${PLAN_FILE:+"--output=$PLAN_FILE"}) ;;
          apply)
            each_line --allow "$ALLOW"
            each_line --allow-waiting "$ALLOW_WAITING"
            case "$REVIEWED" in
              true) args+=(--reviewed) ;;
              false | "") ;;
              *) echo "reviewed must be true or false" >&2; exit 2 ;;
            esac
            args+=(--yes ${PLAN_FILE:+-- "$PLAN_FILE"}) ;;
          destroy) args+=(--yes ${PLAN_FILE:+-- "$PLAN_FILE"}) ;;
          restore) each_line --allow "$ALLOW"; args+=(--yes) ;;
          drift) ;;
          *) echo "command must be plan, apply, drift, restore, destroy or projects" >&2; exit 2 ;;
        esac
        # A run that changes things replaces the shell, so that a cancelled job's signal reaches it.
        [[ $COMMAND == plan || $COMMAND == drift ]] || exec lely "$COMMAND" "${args[@]}"
        code=0
        lely "$COMMAND" "${args[@]}" || code=$?
        echo "has-changes=$([[ $code == 3 ]] && echo true || echo false)" >> "$GITHUB_OUTPUT"
        [[ $COMMAND == plan && $code == 3 ]] || exit "$code"
