# Starts `redis` or `sentinel`. A pod has a new address each time, and also listens on its own of $ADDRESSES, which
# stands for a Service or a name in DNS. ANNOUNCE says which it tells the others: `pod`, `service` or `name`.
set -eu
ordinal=${POD_NAME##*-}
service=$(echo "$ADDRESSES" | cut -d ' ' -f $((ordinal + 1)))
case $ANNOUNCE in
  pod) announced=$POD_IP ;;
  service) announced=$service ;;
  name) announced=$POD_NAME.redis-headless ;;
esac

ask_sentinels() {
  for peer in $ADDRESSES; do
    sentinel-client -h "$peer" sentinel get-master-addr-by-name mymaster 2> /dev/null | head -n 1
  done | head -n 1
}

# Sentinel never finds a new address that follows a dead master.
is_usable() { [ "$1" = "$announced" ] || redis-client -h "$1" ping > /dev/null 2>&1; }

until master=$(ask_sentinels) && [ -n "$master" ] && { [ "$1" = sentinel ] || is_usable "$master"; }; do
  if [ "$service" = "${ADDRESSES##* }" ] && [ ! -e "$1.started" ]; then master=$announced && break; fi
  sleep 0.5
done
touch "$1.started"

if [ "$1" = sentinel ]; then
  port=26379
  # Both charts write the file anew, with an ID that follows from the pod's name. That needs addresses that last.
  [ "$ANNOUNCE" = pod ] && [ ! -e forgetful ] || rm -f sentinel.conf
  [ -e sentinel.conf ] || cat > sentinel.conf <<END
sentinel resolve-hostnames yes
sentinel announce-hostnames $([ "$ANNOUNCE" = name ] && echo yes || echo no)
sentinel monitor mymaster $master 6379 2
sentinel down-after-milliseconds mymaster 10000
sentinel failover-timeout mymaster 60000
$([ -e forgetful ] || printf 'sentinel myid %040d' "$ordinal")
${SERVER_PASSWORD:+sentinel auth-pass mymaster $SERVER_PASSWORD}
${SENTINEL_PASSWORD:+requirepass $SENTINEL_PASSWORD}
END
  echo "sentinel announce-ip $announced" >> sentinel.conf
  set -- sentinel.conf --sentinel
else
  port=6379
  set -- --appendonly yes --repl-diskless-sync-delay 0 --replica-announce-ip "$announced"
  [ "$master" = "$announced" ] || set -- "$@" --replicaof "$master" 6379
  [ -z "$SERVER_PASSWORD" ] || set -- "$@" --requirepass "$SERVER_PASSWORD" --masterauth "$SERVER_PASSWORD"
  [ -z "${APP_PASSWORD:-}" ] || set -- "$@" --user app on ">$APP_PASSWORD" +ping
  [ "$ANNOUNCE" != service ] || set -- "$@" --min-replicas-to-write 1 --min-replicas-max-lag 5
fi

if [ -n "$TLS" ]; then
  set -- "$@" --port 0 --tls-port $port --tls-replication yes
  set -- "$@" --tls-cert-file "$TLS/tls.crt" --tls-key-file "$TLS/tls.key" --tls-ca-cert-file "$TLS/ca.crt"
fi
exec redis-server "$@" --bind "$POD_IP" "$service" --bind-source-addr "$POD_IP" --protected-mode no
