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
  # This sets `python`, `venv` and `requirements`. pip comes last into a new environment, so one that was cut short is made again.
  locate: |
    at_home() { case $1 in '~/'*) printf %s "$HOME${1#?}" ;; *) printf %s "$1" ;; esac; }
    venv=$(at_home {{ (params.virtualenv or '') | quote }}) requirements=$(at_home {{ (params.requirements or '') | quote }})
    base=$(at_home {{ params.python | quote }}) python=${venv:+$venv/bin/python}
    python=${python:-$base}
    has_pip() { [ -z "$venv" ] || [ -x "$venv/bin/pip" ]; }
  options: "{{ params.options + (['--upgrade'] if params.state == 'latest' else []) }}"
steps:
  - id: params
    assert:
      that: params.name | length > 0 or (params.requirements is not none and params.state != 'absent')
      message: Give `name`, or `requirements` to install.
  - id: secrecy
    assert:
      that: (params.options + params.name) | select('search', 'https?://[^/]*@') | list | length == 0
      message: Every user of the host could see a password in pip's arguments. Give the step PIP_INDEX_URL in `env`, or use ~/.netrc.
  - id: install
    if: params.state != 'absent'
    ensure:
      current: |
        {{ vars.locate | raw }}
        has_pip || { echo no virtual environment; exit; }
        said=$("$python" -m pip install --dry-run --no-cache-dir {{ vars.options }} ${requirements:+-r "$requirements"} -- {{ params.name }})
        case $said in *'Would install '*) echo "lacks ${said##*Would install }" ;; *) echo installed ;; esac
      wanted: installed
      apply: |
        {{ vars.locate | raw }}
        has_pip || "$base" -m venv "$venv"
        "$python" -m pip install {{ vars.options }} ${requirements:+-r "$requirements"} -- {{ params.name }}
  - id: remove
    if: params.state == 'absent'
    ensure:
      current: |
        {{ vars.locate | raw }}
        has_pip || exit 0
        "$python" -m pip --version >/dev/null
        { "$python" -m pip show -- {{ params.name }} || true; } | sed -n 's/^Name: //p'
      wanted: ""
      apply: |
        {{ vars.locate | raw }}
        "$python" -m pip uninstall --yes -- {{ params.name }}
