# A Ray of one node, on loopback, with gavel serve beside it. When either ends, so does the
# container, and Docker starts both again.
set -eu

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# Despite its name, this is what keeps Ray on loopback on Linux too.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

env -u GAVEL_TOKEN ray start --head --block --disable-usage-stats --include-dashboard=false \
    --object-store-memory=100000000 --node-manager-port=6380 &
until (: </dev/tcp/127.0.0.1/6380) 2>/dev/null; do
    kill -0 $!
    sleep 1
done
gavel serve --ray 127.0.0.1:6379 --host 0.0.0.0 &

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
wait -n
