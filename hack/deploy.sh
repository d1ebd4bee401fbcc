#!/usr/bin/env bash
# Builds the image, pushes it, and installs the chart by its digest. docs/install.md lists the variables.
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 2
}

root=$(dirname "$0")/..
image=${IMG:-}
[[ $image == */* && $image != *@* ]] ||
  fail 'Set IMG to a repository and a tag, as in: make deploy IMG=registry.example.com/tools/pullguard:0.1.0'
repository=$image
# A colon before the last slash belongs to the registry's port.
[[ ${image##*/} != *:* ]] || repository=${image%:*}

tool=${CONTAINER_TOOL:-$(command -v podman || command -v docker || command -v buildah)} ||
  fail 'Install podman, docker or buildah.'
command -v helm >/dev/null || fail 'Install Helm 3.14 or later.'
read -ra build_flags <<<"${BUILD_FLAGS:-}"
read -ra helm_flags <<<"${HELM_FLAGS:-}"

# Without a file, an upgrade keeps the installed values. Dropping them would abandon every dependent.
values=(--reset-then-reuse-values)
if [[ -n ${VALUES:-} ]]; then
  [[ -r $VALUES ]] || fail "Cannot read the values file $VALUES."
  values=(--reset-values --values "$VALUES")
fi

pushed=$(mktemp)
trap 'rm -f "$pushed"' EXIT
"$tool" build ${build_flags[@]+"${build_flags[@]}"} --tag "$image" "$root"
if [[ ${tool##*/} == docker ]]; then
  "$tool" push "$image" | tee "$pushed"
else
  "$tool" push --digestfile "$pushed" "$image"
fi
digest=$(grep -Eo 'sha256:[0-9a-f]{64}' "$pushed" | tail -n 1) || fail "$tool did not report the image's digest."

helm upgrade --install pullguard "$root/charts/pullguard" --namespace "${NAMESPACE:-pullguard}" --create-namespace \
  "${values[@]}" --set-string "image.repository=$repository,image.digest=$digest" --wait \
  ${helm_flags[@]+"${helm_flags[@]}"}
