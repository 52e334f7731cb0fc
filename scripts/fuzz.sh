#!/usr/bin/env bash
# fuzz.sh BUILD SECONDS [TARGET...]: fuzzes parsers with a build that has GPUSPK_FUZZ. With 0
# seconds it makes a short, seeded run. A finding is left in the build folder.
set -euo pipefail
build=$(realpath "$1")
seconds=$2
targets=("${@:3}")
((${#targets[@]})) || targets=(npy mtx tables picks models expressions headers)
fixtures=$(realpath "$(dirname "$0")/../tests/fixtures")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir npy mtx tables picks models expressions headers
printf '%%%%MatrixMarket matrix coordinate real symmetric\n%% c\n3 3 2\n1 1 2.5\n3 2 -1e3\n' >mtx/a
printf '%%%%MatrixMarket matrix array integer general\n2 2\n1\n2\n3\n4\n' >mtx/b
"$build/gpuspk" convert mtx/b npy/a.npy --quiet --backend omp
printf 'Title\r\nsx;sy (m);"time"\r\n1,5;2;NA\r\n3;4;5\r\n' >tables/a
printf '1\t2\t0.5\n3\t1\t1\n' >tables/b
printf 'sx [m] sz [m] rx [m] rz [m] t (ms) err (%%) valid\n0 1 5 2 3.5 2 1\n0 2 5 1 -1 2 0\n' >picks/a
printf '2 # sensors\n#x y\n0 1\n5 2\n1\n#s g t err\n1 2 0.1 1e-3\n' >picks/b
printf 'Title\n5\nSx\nSy\nRx\nRy\ntraveltime (ns)\n0 1 5 2 3.5\n' >picks/c
cp "$fixtures"/version1/slowness.json picks/d
cp "$fixtures"/digits/{batch_norm,convolution}.safetensors "$fixtures"/scipy/*.npz models
printf '\x80\0\0\0\0\0\0\0%-128s\0<\0<\0<' '{"0.weight":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},
"0.bias":{"dtype":"BF16","shape":[1],"data_offsets":[4,6]}}' >models/a
printf '3\n1\n7\n' >models/b
printf "A += 2*exp(-B'*B')*c + where(A < 1e3, pow(B, 2), -c)" >expressions/a
printf 'C = floor(A)**2 %% B + isnan(A) * pi - 9007199254740993' >expressions/b
printf 'imSampRate=3e4\nnSavedChans=3\nsnsApLfSy=2,0,1\n~snsGeomMap=(N,1,0,7)(0:2:0:1)(0:5:0:1)\n' >headers/a
printf '{"continuous":[{"folder_name":"a/","sample_rate":1,"num_channels":1,"channels":[{"channel_name":"CH1"}]}]}' >headers/b
printf "dat_path = ['x']\nn_channels_dat = 3 # c\nsample_rate = np.float64(40_000.)\n" >headers/c
printf '{"probes":[{"si_units":"mm","contact_positions":[[0,1],[2,3]],"device_channel_indices":[1,-1]}]}' >headers/d
printf '{"chanMap":[0,2],"xc":[0,1],"yc":[0,20],"kcoords":[0,1]}' >headers/e
printf '<NP_PROBE a="1"><ELECTRODE_XPOS CH0="27"/><ELECTRODE_YPOS CH0="0"/></NP_PROBE>' >headers/f
printf '{"algorithm":"zlib","dtype":"int16","chunk_order":"F","n_channels":2,"sample_rate":1,"do_time_diff":true,
"do_spatial_diff":false,"chunk_bounds":[0,2],"chunk_offsets":[0,11]}' >headers/g

length=(-max_total_time="$seconds")
((seconds)) || length=(-seed=1 -runs=1000)
for target in "${targets[@]}"; do
    GPUSPK_FUZZ=$target "$build/gpuspk-fuzz" "${length[@]}" -max_len=4096 \
        -timeout=10 -malloc_limit_mb=256 -rss_limit_mb=4096 -close_fd_mask=3 \
        -artifact_prefix="$build/$target-" "$target" 2>log || { tail -n 60 log; exit 1; }
    echo "$target: $(grep '^#[0-9]' log | tail -n 1)"
done
