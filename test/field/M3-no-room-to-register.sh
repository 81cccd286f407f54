#!/bin/bash
# M3, M4: buffers that cannot be registered, on either side or both, are copied.
# shellcheck source=test/field/helpers.sh
. "$(dirname "$0")/helpers.sh"

for fabric in 'mlx5 memlock=1M' 'iwarp memlock=1M' 'mlx4 max_pinned=2M' \
    'host node1; card roce; host node2 memlock=1M; card roce'; do
    cases=large job 0
    says 'rcache_refusals=[1-9]'
    quiet
done
fabric='mlx5 memlock=64K' cases=flood-both-ways job 0
quiet
