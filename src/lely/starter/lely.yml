targets:
  local: {workspace: false}   # never signs in to Databricks

steps:
  - name: greeting
    uses: ./steps.py:TextFile
    with: {path: out/greeting.txt, text: Hello from lely}

  - name: pointer
    uses: ./steps.py:TextFile
    with:
      path: out/pointer.txt
      text: The greeting is in ${steps.greeting.path}
