# Save this as azure-pipelines.yml. It serves one project, or every project of a monorepo.
# - Add it to the branch policy of main as a build validation, and allow only the merge types
#   "basic merge" and "squash", so that HEAD^ is the commit before the pull request.
# - Let the build service contribute to pull requests.
# - The variable group lely-plan has credentials that can only read. lely-apply has those that
#   deploy: give it a branch control check for main. Give the environment prod-approval an approval.
trigger: [main]

schedules:
  - cron: "17 3 * * *"
    branches: {include: [main]}
    always: "true"

parameters:
  - {name: project, displayName: The folder of the project to plan again, type: string, default: .}
  - {name: allow, displayName: "Consent, as STEP[:KEY]", type: string, default: none}

pool: {vmImage: ubuntu-latest}

variables:
  LELY: git+https://github.com/your-org/lely@v1

stages:
  - stage: plan
    condition: in(variables['Build.Reason'], 'PullRequest', 'Manual', 'Schedule')
    variables:
      - group: lely-plan
    jobs:
      - job: plan
        steps:
          - {checkout: self, fetchDepth: "0"}
          - {task: UsePythonVersion@0, inputs: {versionSpec: "3.12"}}
          - bash: pip install --quiet "lely @ $LELY" "lely-stevin @ $LELY#subdirectory=plugins/lely-stevin"
          - name: lely
            bash: |
              case "$BUILD_REASON" in
                PullRequest) projects=$(lely projects -t prod --changed-since HEAD^ --paths) || exit ;;
                Schedule) projects=$(lely projects -t prod --paths) || exit ;;
                Manual) projects=$PROJECT ;;
              esac
              status=0
              for project in $projects; do
                if [ "$BUILD_REASON" = Schedule ]; then
                  lely drift -c "$project" -t prod --ci || status=$?
                else
                  plan="$BUILD_ARTIFACTSTAGINGDIRECTORY/$project/plan.json"
                  lely plan -c "$project" -t prod --ci -o "$plan" || status=$?
                fi
              done
              summary="$AGENT_TEMPDIRECTORY/lely-summary.md"
              [ ! -e "$summary" ] || echo "##vso[task.uploadsummary]$summary"
              exit $status
            env:
              PROJECT: ${{ parameters.project }}
              SYSTEM_ACCESSTOKEN: $(System.AccessToken)
              DATABRICKS_CLIENT_SECRET: $(DATABRICKS_CLIENT_SECRET)
          - task: PublishBuildArtifacts@1
            inputs: {PathtoPublish: $(Build.ArtifactStagingDirectory), ArtifactName: lely-plan}

  - stage: apply
    dependsOn: []
    condition: and(eq(variables['Build.Reason'], 'IndividualCI'), eq(variables['Build.SourceBranch'], 'refs/heads/main'))
    variables:
      - group: lely-apply
    jobs:
      - job: apply
        steps:
          - {checkout: self, fetchDepth: "0", persistCredentials: "true"}
          - {task: UsePythonVersion@0, inputs: {versionSpec: "3.12"}}
          - bash: pip install --quiet "lely @ $LELY" "lely-stevin @ $LELY#subdirectory=plugins/lely-stevin"
          - name: lely
            bash: |
              projects=$(lely projects -t prod --changed-since HEAD^ --paths) || exit
              status=0
              for project in $projects; do
                lely apply -c "$project" -t prod --ci --reviewed --yes || status=$?
              done
              summary="$AGENT_TEMPDIRECTORY/lely-summary.md"
              [ ! -e "$summary" ] || echo "##vso[task.uploadsummary]$summary"
              exit $status
            env:
              SYSTEM_ACCESSTOKEN: $(System.AccessToken)
              DATABRICKS_CLIENT_SECRET: $(DATABRICKS_CLIENT_SECRET)

  # By hand, after a direct push or a stale plan: read the plan in the summary, and approve.
  - stage: apply_again
    dependsOn: plan
    condition: and(succeeded(), eq(variables['Build.Reason'], 'Manual'), eq(variables['Build.SourceBranch'], 'refs/heads/main'))
    variables:
      - group: lely-apply
    jobs:
      - deployment: apply_again
        environment: prod-approval
        strategy:
          runOnce:
            deploy:
              steps:
                - {checkout: self, persistCredentials: "true"}
                - {download: current, artifact: lely-plan}
                - {task: UsePythonVersion@0, inputs: {versionSpec: "3.12"}}
                - bash: pip install --quiet "lely @ $LELY" "lely-stevin @ $LELY#subdirectory=plugins/lely-stevin"
                - name: lely
                  bash: |
                    [ "$ALLOW" != none ] || ALLOW=
                    plan="$PIPELINE_WORKSPACE/lely-plan/$PROJECT/plan.json"
                    lely apply "$plan" -c "$PROJECT" --ci --yes ${ALLOW:+"--allow=$ALLOW"}
                  env:
                    PROJECT: ${{ parameters.project }}
                    ALLOW: ${{ parameters.allow }}
                    SYSTEM_ACCESSTOKEN: $(System.AccessToken)
                    DATABRICKS_CLIENT_SECRET: $(DATABRICKS_CLIENT_SECRET)
