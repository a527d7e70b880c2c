description: A MySQL or MariaDB account. The client logs in as its option files, such as ~/.my.cnf, say.
params:
  name: {description: The user}
  host: {default: localhost, description: "Where it logs in from, or % for anywhere"}
  password: {type: string, default: null, description: Its password. A new account needs one}
  update_password: {default: true, description: "With false, only a new account gets the password"}
  database: {type: string, default: null, description: "A database to grant privileges on, or * for all"}
  privileges: {default: [ALL], description: What to grant there. Other privileges stay}
  state: {choices: [present, absent], default: present}
env:
  ACCOUNT_PASSWORD: "{{ params.password or '' }}"
vars:
  # Values reach the server in base64, so they need no quoting.
  functions: |
    text() { printf "CONVERT(FROM_BASE64('%s') USING utf8mb4)" "$(printf %s "$1" | base64)"; }
    sql() { "$(command -v mariadb || echo mysql)" --batch --raw --skip-column-names --default-character-set=utf8mb4 "$@"; }
    # The general log must not get the password.
    account="SET SESSION sql_log_off = 1;
      SET @name = $(text {{ params.name | quote }}), @host = LOWER($(text {{ params.host | quote }}));
      SET @account = CONCAT(QUOTE(@name), '@', QUOTE(@host)), @password = $(text "$ACCOUNT_PASSWORD");
      SET @exists = EXISTS (SELECT 1 FROM mysql.user WHERE BINARY user = BINARY @name AND BINARY host = BINARY @host);"
    execute() { printf '%s SET @statement = %s; PREPARE it FROM @statement; EXECUTE it;' "$account" "$1" | sql; }
  privileges: "{{ params.privileges | map('upper') | map('replace', 'ALL PRIVILEGES', 'ALL') | list }}"
  quoted: "{{ '*' if params.database == '*' else '`' ~ (params.database or '') | replace('`', '``') ~ '`' }}.*"
  escaped: '{{ vars.quoted | regex_replace("([_%])", "\\\\\\1") }}'
  # This sets `on` and its `grant`. In a grant `_` and `%` match other databases too, unless the server has partial revokes.
  # A grant that has them unescaped is kept, since the server would use only one of the two.
  find_grant: |
    grants=$(execute "IF(@exists, CONCAT('SHOW GRANTS FOR ', @account), 'DO 0')")
    literal=$(echo "SHOW VARIABLES LIKE 'partial_revokes'" | sql)
    on={{ vars.quoted | quote }}
    case $grants in *" ON $on TO "*) ;; *) case $literal in *ON) ;; *) on={{ vars.escaped | quote }} ;; esac ;; esac
    grant=$(printf '%s\n' "$grants" | { grep -F -e " ON $on TO " || true; })
steps:
  - id: account
    name: account {{ params.name }}@{{ params.host }}
    ensure:
      current: |
        {{ vars.functions | raw }}
        found=$(printf '%s %s' "$account" "SELECT IF(@exists, (
          SELECT IF(BINARY authentication_string = BINARY CONCAT('*', UPPER(SHA1(UNHEX(SHA1(@password))))), 'right', plugin)
          FROM mysql.user WHERE BINARY user = BINARY @name AND BINARY host = BINARY @host), 'absent');" | sql)
        # Only a login can tell whether a salted hash, as MySQL 8 makes them, is the password's.
        logs_in() {
          who=$(MYSQL_PWD=$ACCOUNT_PASSWORD mysql --no-defaults -NB --user={{ params.name }} -e 'SELECT CURRENT_USER()' 2>&1) &&
            [ "$who" = {{ params.name }}@{{ params.host }} ]
        }
        case $found:{{ 'compare' if params.password and params.update_password else 'skip' }} in
          absent:*) echo absent ;;
          right:* | *:skip) echo present ;;
          *sha2*) if logs_in; then echo present; else echo present, another password; fi ;;
          *) echo present, another password ;;
        esac
      wanted: "{{ params.state }}"
      apply: |
        {{ vars.functions | raw }}
        if [ {{ params.state }} = absent ]; then
          execute "CONCAT('DROP USER ', @account)"
        else
          [ -n "$ACCOUNT_PASSWORD" ] || { echo 'a new account needs a `password`' >&2; exit 1; }
          execute "CONCAT(IF(@exists, 'ALTER', 'CREATE'), ' USER ', @account, ' IDENTIFIED BY ', QUOTE(@password))"
        fi
  - id: privileges
    name: privileges of {{ params.name }}@{{ params.host }}
    if: params.database is not none and params.state == 'present'
    ensure:
      current: |
        {{ vars.functions | raw }}
        {{ vars.find_grant | raw }}
        # MariaDB has other names for two privileges.
        held=$(printf '%s\n' "$grant" |
          sed 's/BINLOG MONITOR/&, REPLICATION CLIENT/; s/REPLICATION SLAVE/&, REPLICATION REPLICA/; s/^GRANT /, /')
        for privilege in {{ vars.privileges }}; do
          case $privilege:$held in
            'GRANT OPTION:'*' WITH GRANT OPTION'*) echo "$privilege" ;;
            'GRANT OPTION:'*) ;;
            USAGE:* | *", ALL PRIVILEGES ON "* | *", $privilege, "* | *", $privilege ON "*) printf '%s\n' "$privilege" ;;
          esac
        done
      wanted: "{{ vars.privileges | join('\n') }}"
      apply: |
        {{ vars.functions | raw }}
        {{ vars.find_grant | raw }}
        for privilege in {{ vars.privileges }}; do
          case $privilege in *[!A-Z_\ ]*) echo "not a privilege: $privilege" >&2; exit 1 ;; esac
          execute "CONCAT('GRANT $privilege ON ', $(text "$on"), ' TO ', @account)"
        done
