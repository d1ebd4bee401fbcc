#!/usr/bin/env bash
# Fills a new folder with a release's files: a chart that points at the image, the built command line, and checksums.
set -euo pipefail

if [[ $# -ne 2 || ! $1 =~ ^([a-z0-9.:/_-]+)@(sha256:[0-9a-f]{64})$ ]]; then
  echo "Usage: $0 REPOSITORY@DIGEST FOLDER" >&2
  exit 2
fi
repository=${BASH_REMATCH[1]}
digest=${BASH_REMATCH[2]}
folder=$2
root=$(dirname "$0")/..

mkdir "$folder"
cp -R "$root/charts/pullguard" "$folder/chart"
# sed keeps the comments, which `helm show values` prints.
sed -e "s|^  repository: .*|  repository: $repository|" -e "s|^  digest: .*|  digest: $digest|" \
  "$root/charts/pullguard/values.yaml" >"$folder/chart/values.yaml"
helm package "$folder/chart" --destination "$folder"
rm -r "$folder/chart"

cp "$root/dist/pullguard.mjs" "$root/dist/NOTICES.txt" "$root/LICENSE" "$folder"
cd "$folder"
sha256sum -- *.tgz pullguard.mjs NOTICES.txt LICENSE >SHA256SUMS
