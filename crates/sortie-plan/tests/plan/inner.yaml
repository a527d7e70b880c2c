params: {n: 0}
steps:
  - print: "{{ params.n }}"
