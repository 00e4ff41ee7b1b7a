name: lely
description: Plan, apply or check a lely project, and report in the pull request and the job's summary.

inputs:
  command:
    description: plan, apply, drift, restore or destroy.
    required: true
  target:
    description: The target.
    required: true
  plugins:
    description: The built-in plugins to install, such as `stevin bundle`.
    default: ""
  plan-file:
    description: Where `plan` saves the plan, or the plan that `apply` or `destroy` runs.
    default: ""
  allow:
    description: Consent to destructive changes, one STEP[:KEY] on each line.
    default: ""
  config:
    description: The config file. By default, the nearest one.
    default: ""
  working-directory:
    description: Where lely runs.
    default: .
  github-token:
    description: The token that writes the comment.
    default: ${{ github.token }}

outputs:
  has-changes:
    description: "`true` if `plan` found anything to do, or `drift` a difference."
    value: ${{ steps.lely.outputs.has-changes }}

runs:
  using: composite
  steps:
    - name: Install lely
      shell: bash
      env:
        PLUGINS: ${{ inputs.plugins }}
      run: |
        read -ra names <<< "$PLUGINS"
        python -m pip install --quiet "$GITHUB_ACTION_PATH" \
          "${names[@]/#/$GITHUB_ACTION_PATH/plugins/lely-}"
    - name: Run lely
      id: lely
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables, so none of them can become shell code.
      env:
        COMMAND: ${{ inputs.command }}
        TARGET: ${{ inputs.target }}
        PLAN_FILE: ${{ inputs.plan-file }}
        ALLOW: ${{ inputs.allow }}
        CONFIG: ${{ inputs.config }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: |
        args=("--target=$TARGET" --github ${CONFIG:+"--config=$CONFIG"})
        if [[ $COMMAND == apply || $COMMAND == restore ]]; then
          while read -r line; do args+=(${line:+"--allow=$line"}); done <<< "$ALLOW"
        fi
        case "$COMMAND" in
          plan) args+=(--detailed-exitcode ${PLAN_FILE:+"--output=$PLAN_FILE"}) ;;
          apply | destroy) args+=(--yes ${PLAN_FILE:+-- "$PLAN_FILE"}) ;;
          restore) args+=(--yes) ;;
          drift) ;;
          *) echo "command must be plan, apply, drift, restore or destroy" >&2; exit 2 ;;
        esac
        # A run that changes things replaces the shell, so that a cancelled job's signal reaches it.
        [[ $COMMAND == plan || $COMMAND == drift ]] || exec lely "$COMMAND" "${args[@]}"
        code=0
        lely "$COMMAND" "${args[@]}" || code=$?
        echo "has-changes=$([[ $code == 3 ]] && echo true || echo false)" >> "$GITHUB_OUTPUT"
        [[ $COMMAND == plan && $code == 3 ]] || exit "$code"
