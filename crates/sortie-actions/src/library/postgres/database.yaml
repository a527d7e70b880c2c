description: A PostgreSQL database.
params:
  name: {description: The database}
  owner: {type: string, default: null, description: The role that owns it}
  encoding: {type: string, default: null, description: "Such as UTF8. It can't be changed later"}
  locale: {type: string, default: null, description: "Such as C.UTF-8. It can't be changed later"}
  template: {type: string, default: null, description: The database that a new one is a copy of}
  state: {choices: [present, absent], default: present}
  sudo: {default: postgres, description: "Whom psql runs as. To log in elsewhere, give false, and PG* variables in `env`"}
sudo: "{{ params.sudo }}"
cwd: /
vars:
  variables:
    - name={{ params.name }}
    - state={{ params.state }}
    - owner={{ params.owner or '' }}
    - encoding={{ params.encoding or '' }}
    - locale={{ params.locale or '' }}
    - template={{ params.template or ('template0' if params.encoding or params.locale else '') }}
  psql: psql -XqAt -d postgres -v ON_ERROR_STOP=1 -v {{ vars.variables | map('quote') | join(' -v ') }}
steps:
  - id: database
    name: database {{ params.name }}
    ensure:
      current: |
        {{ vars.psql | raw }} <<'END'
        SELECT coalesce((
          SELECT concat_ws(', ', 'present',
            CASE WHEN :'owner' <> '' THEN 'owner ' || pg_get_userbyid(datdba) END,
            CASE WHEN encoding = pg_char_to_encoding(:'encoding') THEN 'encoding ' || :'encoding'
                 WHEN :'encoding' <> '' THEN 'encoding ' || pg_encoding_to_char(encoding) END,
            CASE WHEN :'locale' <> '' THEN 'locale ' || datcollate END)
          FROM pg_database WHERE datname = :'name'), 'absent');
        END
      wanted: >-
        {{ params.state }}
        {%- for key in ['owner', 'encoding', 'locale'] if params[key] and params.state == 'present' -%}
        , {{ key }} {{ params[key] }}
        {%- endfor %}
      apply: |
        {{ vars.psql | raw }} <<'END'
        SELECT CASE
          WHEN :'state' = 'absent' THEN format('DROP DATABASE %I', :'name')
          WHEN NOT EXISTS (SELECT FROM pg_database WHERE datname = :'name') THEN concat(
            format('CREATE DATABASE %I', :'name'),
            ' OWNER ' || quote_ident(nullif(:'owner', '')),
            ' TEMPLATE ' || quote_ident(nullif(:'template', '')),
            ' ENCODING ' || quote_literal(nullif(:'encoding', '')),
            ' LC_COLLATE ' || quote_literal(nullif(:'locale', '')) || ' LC_CTYPE ' || quote_literal(:'locale'))
          WHEN :'owner' <> '' THEN format('ALTER DATABASE %I OWNER TO %I', :'name', :'owner')
        END \gexec
        END
