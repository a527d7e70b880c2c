description: A MySQL or MariaDB database. The client logs in as its option files, such as ~/.my.cnf, say.
params:
  name: {description: The database}
  encoding: {type: string, default: null, description: "The default character set, such as utf8mb4"}
  collation: {type: string, default: null, description: The default collation}
  state: {choices: [present, absent], default: present}
vars:
  # Values reach the server in base64, so they need no quoting.
  functions: |
    text() { printf "CONVERT(FROM_BASE64('%s') USING utf8mb4)" "$(printf %s "$1" | base64)"; }
    sql() { "$(command -v mariadb || echo mysql)" --batch --raw --skip-column-names --default-character-set=utf8mb4 "$@"; }
  variables: >-
    @name = $(text {{ params.name | quote }}),
    @encoding = NULLIF($(text {{ (params.encoding or '') | quote }}), ''),
    @collation = NULLIF($(text {{ (params.collation or '') | quote }}), '')
steps:
  - id: database
    name: database {{ params.name }}
    ensure:
      current: |
        {{ vars.functions | raw }}
        variables="{{ vars.variables | raw }}"
        sql <<END
        SET $variables;
        SELECT IFNULL((
          SELECT CONCAT_WS(', ', 'present',
            IF(@encoding IS NULL, NULL, CONCAT('encoding ', default_character_set_name)),
            IF(@collation IS NULL, NULL, CONCAT('collation ', default_collation_name)))
          FROM information_schema.schemata WHERE BINARY schema_name = BINARY @name), 'absent');
        END
      # The server calls utf8 by its full name.
      wanted: >-
        {{ params.state }}
        {%- for key in ['encoding', 'collation'] if params[key] and params.state == 'present' -%}
        , {{ key }} {{ params[key] | lower | regex_replace('^utf8(?=_|$)', 'utf8mb3') }}
        {%- endfor %}
      apply: |
        {{ vars.functions | raw }}
        variables="{{ vars.variables | raw }}"
        sql <<END
        SET $variables, @state = $(text {{ params.state }});
        SET @exists = EXISTS (SELECT 1 FROM information_schema.schemata WHERE BINARY schema_name = BINARY @name);
        SET @quoted = CONCAT('\`', REPLACE(@name, '\`', '\`\`'), '\`');
        SET @statement = IF(@state = 'absent', CONCAT('DROP DATABASE ', @quoted), CONCAT_WS(' ',
          IF(@exists, 'ALTER', 'CREATE'), 'DATABASE', @quoted,
          IF(@encoding IS NULL, NULL, CONCAT('CHARACTER SET ', QUOTE(@encoding))),
          IF(@collation IS NULL, NULL, CONCAT('COLLATE ', QUOTE(@collation)))));
        PREPARE change_database FROM @statement;
        EXECUTE change_database;
        END
