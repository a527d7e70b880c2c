- id: sortie-check
  name: sortie check
  description: Report every mistake in plans, inventories and test files, without connecting
  entry: sortie check
  language: system
  # A change to an inventory, a template or an included plan can break a plan that the commit does not touch.
  pass_filenames: false
  always_run: true
- id: sortie-test
  name: sortie test
  description: Run the cases in *.test.yaml files on simulated hosts
  entry: sortie test
  language: system
  pass_filenames: false
  always_run: true
