- id: sortie-check
  name: sortie check
  description: Report every mistake in plans and inventories, without connecting
  entry: sortie check
  language: system
  # A change to an inventory, a template or an included plan can break a plan that the commit does not touch.
  pass_filenames: false
  always_run: true
