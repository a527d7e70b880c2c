description: A PostgreSQL role that can log in.
params:
  name: {description: The role}
  password: {type: string, default: null, description: Its password. Only a superuser can compare it}
  attributes:
    type: list
    default: []
    choices: [SUPERUSER, NOSUPERUSER, CREATEDB, NOCREATEDB, CREATEROLE, NOCREATEROLE, LOGIN, NOLOGIN, REPLICATION, NOREPLICATION]
    description: What it may do. Any that is not named stays as it is
  state: {choices: [present, absent], default: present}
  sudo: {default: postgres, description: "Whom psql runs as. To log in elsewhere, give false, and PG* variables in `env`"}
sudo: "{{ params.sudo }}"
cwd: /
env:
  ROLE_PASSWORD: "{{ params.password or '' }}"
  # The server must not log a statement that holds the password.
  PGOPTIONS: >-
    {{ '-c log_statement=none -c log_min_error_statement=panic -c log_min_duration_statement=-1'
       if params.password else none }}
vars:
  variables:
    - name={{ params.name }}
    - state={{ params.state }}
    - attributes={{ params.attributes | sort | join(' ') }}
  psql: psql -XqAt -d postgres -v ON_ERROR_STOP=1 -v VERBOSITY=terse -v {{ vars.variables | map('quote') | join(' -v ') }}
steps:
  - id: role
    name: role {{ params.name }}
    ensure:
      current: |
        {{ vars.psql | raw }} <<'END'
        \set password `printenv ROLE_PASSWORD`
        SELECT :'password' <> '' AS has_password, true AS is_right \gset
        \if :has_password
          -- SCRAM stores a key that is derived from the password with PBKDF2 and HMAC-SHA-256.
          WITH RECURSIVE stored AS (
            SELECT rolpassword, regexp_split_to_array(rolpassword, '[$:]') AS part, convert_to(:'password', 'UTF8') AS key
            FROM pg_authid WHERE rolname = :'name'
          ), padded AS (
            SELECT part, ('x' || encode(CASE WHEN length(key) > 64 THEN sha256(key) ELSE key END, 'hex'))::bit(512) AS key
            FROM stored WHERE part[1] = 'SCRAM-SHA-256'
          ), pad AS (
            SELECT ('x' || repeat('36', 64))::bit(512) AS first, ('x' || repeat('5c', 64))::bit(512) AS second
          ), round AS (
            SELECT 0 AS number, decode(part[3], 'base64') || '\x00000001'::bytea AS last, 0::bit(256) AS sum FROM padded
            UNION ALL
            SELECT number + 1, next, (sum # ('x' || encode(next, 'hex'))::bit(256))::bit(256)
            FROM round, padded, pad,
              sha256(substr(bit_send(key # second), 5) || sha256(substr(bit_send(key # first), 5) || last)) AS next
            WHERE number < part[2]::int
          )
          SELECT EXISTS (SELECT FROM stored WHERE rolpassword = 'md5' || md5(:'password' || :'name')) OR EXISTS (
            SELECT FROM round, padded, pad
            WHERE number = part[2]::int AND decode(part[4], 'base64') = sha256(sha256(
              substr(bit_send(sum::bit(512) # second), 5) || sha256(substr(bit_send(sum::bit(512) # first), 5) || 'Client Key'::bytea)))
          ) AS is_right \gset
        \endif
        SELECT coalesce((
          SELECT concat_ws(', ', 'present', (
              SELECT string_agg(CASE WHEN has THEN word ELSE 'NO' || word END, ' ' ORDER BY asked COLLATE "C")
              FROM (VALUES ('SUPERUSER', rolsuper), ('CREATEDB', rolcreatedb), ('CREATEROLE', rolcreaterole),
                           ('LOGIN', rolcanlogin), ('REPLICATION', rolreplication)) AS attribute (word, has)
              JOIN unnest(string_to_array(:'attributes', ' ')) AS asked ON asked IN (word, 'NO' || word)),
            CASE WHEN NOT :'is_right'::bool THEN 'another password' END)
          FROM pg_roles WHERE rolname = :'name'), 'absent');
        END
      wanted: >-
        {{ params.state }}{% if params.attributes and params.state == 'present' %}, {{ params.attributes | sort | join(' ') }}{% endif %}
      apply: |
        {{ vars.psql | raw }} <<'END'
        \set password `printenv ROLE_PASSWORD`
        SELECT CASE WHEN :'state' = 'absent' THEN format('DROP ROLE %I', :'name') ELSE concat(
          CASE WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = :'name') THEN 'ALTER' ELSE 'CREATE' END,
          format(' USER %I %s', :'name', :'attributes'),
          ' PASSWORD ' || quote_literal(nullif(:'password', '')))
        END \gexec
        END
