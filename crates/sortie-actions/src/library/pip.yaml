description: Python packages, with pip 22.2 or later.
params:
  name: {default: [], description: "Packages, each with any versions, such as django>=5"}
  requirements: {type: string, default: null, description: A requirements file on the host}
  virtualenv: {type: string, default: null, description: "A virtual environment, which is made if it is missing"}
  python: {default: python3, description: The interpreter to use or to make the environment with}
  options: {default: [], description: More arguments for `pip install`}
  state: {choices: [present, latest, absent], default: present}
env: {PIP_DISABLE_PIP_VERSION_CHECK: 1, PIP_NO_INPUT: 1, PYTHONDONTWRITEBYTECODE: 1}
vars:
  python: "{{ params.virtualenv ~ '/bin/python' if params.virtualenv else params.python }}"
  arguments: >-
    {{ params.options + (['--upgrade'] if params.state == 'latest' else [])
       + (['-r', params.requirements] if params.requirements else []) + ['--'] + params.name }}
  # pip comes last into a new environment, so one that was cut short is made again.
  has_pip: "{{ '[ -x ' ~ (params.virtualenv ~ '/bin/pip') | quote ~ ' ]' if params.virtualenv else 'true' }}"
steps:
  - id: params
    assert:
      that: params.name | length > 0 or (params.requirements is not none and params.state != 'absent')
      message: Give `name`, or `requirements` to install.
  - id: install
    if: params.state != 'absent'
    ensure:
      current: |
        {{ vars.has_pip | raw }} || { echo no virtual environment; exit; }
        said=$({{ vars.python }} -m pip install --dry-run --no-cache-dir {{ vars.arguments }})
        case $said in *'Would install '*) echo "lacks ${said##*Would install }" ;; *) echo installed ;; esac
      wanted: installed
      apply: |
        {{ vars.has_pip | raw }} || {{ params.python }} -m venv {{ params.virtualenv or '' }}
        {{ vars.python }} -m pip install {{ vars.arguments }}
  - id: remove
    if: params.state == 'absent'
    ensure:
      current: |
        {{ vars.has_pip | raw }} || exit 0
        {{ vars.python }} -m pip --version >/dev/null
        { {{ vars.python }} -m pip show -- {{ params.name }} || true; } | sed -n 's/^Name: //p'
      wanted: ""
      apply: "{{ vars.python }} -m pip uninstall --yes -- {{ params.name }}"
