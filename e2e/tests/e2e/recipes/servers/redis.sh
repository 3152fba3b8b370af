# Starts `redis` or `sentinel`. The folder $PEERS stands for a headless Service: it has a file for each pod's address.
# If $SERVICES has an address for each pod, a member announces that one, as if it had a Service of its own.
set -eu
service=$(echo "$SERVICES" | cut -d ' ' -f $((${HOSTNAME##*-} + 1)))
announced=${service:-$POD_IP}
echo "$HOSTNAME" > "$PEERS/$announced"

ask_sentinels() {
  for peer in "$PEERS"/*; do
    redis-cli -h "${peer##*/}" -p 26379 sentinel get-master-addr-by-name mymaster 2>/dev/null | head -n 1
  done | head -n 1
}

# Sentinel never finds a new address that follows a dead master.
is_usable() { [ "$1" = "$announced" ] || redis-cli -h "$1" ping > /dev/null 2>&1; }

until master=$(ask_sentinels) && [ -n "$master" ] && { [ "$1" = sentinel ] || is_usable "$master"; }; do
  if [ "$HOSTNAME" = redis-2 ] && [ ! -e "$1.started" ]; then master=$announced && break; fi
  sleep 0.2
done
touch "$1.started"

if [ "$1" = sentinel ]; then
  # Sentinel keeps its ID in this file.
  [ ! -e forgetful ] || rm -f sentinel.conf
  [ -e sentinel.conf ] || cat > sentinel.conf <<EOF
sentinel monitor mymaster $master 6379 2
sentinel down-after-milliseconds mymaster 5000
sentinel failover-timeout mymaster 60000
${service:+sentinel announce-ip $service}
EOF
  exec redis-server sentinel.conf --sentinel --bind "$POD_IP" $service --bind-source-addr "$POD_IP" --protected-mode no
fi

set -- --bind "$POD_IP" $service --bind-source-addr "$POD_IP" --protected-mode no --appendonly yes --repl-diskless-sync-delay 0
set -- "$@" --replica-announce-ip "$announced"
[ "$master" = "$announced" ] || set -- "$@" --replicaof "$master" 6379
exec redis-server "$@"
