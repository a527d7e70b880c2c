description: Which program a generic name, such as editor, stands for.
params:
  name: {description: The generic name}
  path: {description: The program}
  link: {type: string, default: null, description: "The link to make, if the program is not yet one of the choices"}
  priority: {default: 50, description: Its priority as a new choice}
steps:
  - id: alternative
    name: alternative {{ params.name }}
    ensure:
      current: |
        link=/etc/alternatives/{{ params.name }}
        [ ! -L "$link" ] || readlink "$link"
      wanted: "{{ params.path }}"
      apply: |
        link={{ params.link or '' }}
        [ -z "$link" ] || update-alternatives --install "$link" {{ params.name }} {{ params.path }} {{ params.priority }}
        update-alternatives --set {{ params.name }} {{ params.path }}
