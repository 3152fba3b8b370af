# Starts `redis` or `sentinel`. The folder $PEERS stands for a headless Service: it has a file for each pod's address.
set -eu
echo "$HOSTNAME" > "$PEERS/$POD_IP"

ask_sentinels() {
  for peer in "$PEERS"/*; do
    redis-cli -h "${peer##*/}" -p 26379 sentinel get-master-addr-by-name mymaster 2>/dev/null | head -n 1
  done | head -n 1
}

# Sentinel never finds a new address that follows a dead master.
is_usable() { [ "$1" = "$POD_IP" ] || redis-cli -h "$1" ping > /dev/null 2>&1; }

until master=$(ask_sentinels) && [ -n "$master" ] && { [ "$1" = sentinel ] || is_usable "$master"; }; do
  if [ "$HOSTNAME" = redis-2 ] && [ ! -e "$1.started" ]; then master=$POD_IP && break; fi
  sleep 0.2
done
touch "$1.started"

if [ "$1" = sentinel ]; then
  [ -e sentinel.conf ] || cat > sentinel.conf <<EOF
sentinel monitor mymaster $master 6379 2
sentinel down-after-milliseconds mymaster 5000
sentinel failover-timeout mymaster 60000
EOF
  exec redis-server sentinel.conf --sentinel --bind "$POD_IP" --bind-source-addr "$POD_IP" --protected-mode no
fi

set -- --bind "$POD_IP" --bind-source-addr "$POD_IP" --protected-mode no --appendonly yes --repl-diskless-sync-delay 0
[ "$master" = "$POD_IP" ] || set -- "$@" --replicaof "$master" 6379
exec redis-server "$@"
