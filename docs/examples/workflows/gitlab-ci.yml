# Save this as .gitlab-ci.yml. It serves one project, or every project of a monorepo.
# Under Settings > CI/CD > Variables, set GITLAB_TOKEN to a project access token (Reporter, scope
# `api`). Scope the credentials that can only read to the environment `plan`. Scope those that
# deploy to `prod`, and protect them.
stages: [plan, apply]

variables:
  GIT_DEPTH: "0"
  LELY: git+https://github.com/your-org/lely@v1
  PROJECT:
    value: .
    description: When started by hand, the folder of the project to plan again.

default:
  image: python:3.12
  before_script:
    - pip install --quiet "lely @ $LELY" "lely-stevin @ $LELY#subdirectory=plugins/lely-stevin"

plan:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  environment: {name: plan, action: verify}
  interruptible: true
  script:
    - |
      projects=$(lely projects -t prod --changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --paths)
      status=0
      for project in $projects; do
        lely plan -c "$project" -t prod --ci -o "lely-plan/$project/plan.json" || status=$?
      done
      exit $status
  artifacts: {paths: [lely-plan], expire_in: 90 days}

apply:
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: prod
  resource_group: prod
  script:
    - |
      projects=$(lely projects -t prod --changed-since "$CI_COMMIT_BEFORE_SHA" --paths)
      status=0
      for project in $projects; do
        lely apply -c "$project" -t prod --ci --reviewed --yes || status=$?
      done
      exit $status

# Add a nightly schedule under Build > Pipeline schedules.
drift:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  environment: {name: plan, action: verify}
  script:
    - |
      projects=$(lely projects -t prod --paths)
      status=0
      for project in $projects; do
        lely drift -c "$project" -t prod --ci || status=$?
      done
      exit $status

# By hand, after a direct push or a stale plan: start a pipeline, read the plan in this job's log,
# and then start apply-again. To consent to destructive changes, give it ALLOW=STEP[:KEY].
plan-again:
  stage: plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: {name: plan, action: verify}
  script:
    - lely plan -c "$PROJECT" -t prod --ci -o lely-plan/plan.json
  artifacts: {paths: [lely-plan]}

apply-again:
  stage: apply
  rules:
    - if: $CI_PIPELINE_SOURCE == "web" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  needs: [plan-again]
  environment: prod
  resource_group: prod
  script:
    - lely apply lely-plan/plan.json -c "$PROJECT" --ci --yes ${ALLOW:+"--allow=$ALLOW"}
