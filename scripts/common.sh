# Shared by the scripts here. Source it from the repository's root.

# In NAME|PATTERN, an installed package that matches PATTERN serves too. NAME would conflict with it.
BUILD_PACKAGES=(g++ cmake ninja-build pkg-config ca-certificates nlohmann-json3-dev libcli11-dev
  libfmt-dev libpcre2-dev libutf8proc-dev 'libcurl4-openssl-dev|libcurl4-*-dev' libssl-dev
  libedit-dev 'libboost-dev|libboost1.??-dev' libzip-dev libvulkan-dev glslang-tools)

# Prints the installed packages that match the given patterns.
installed_packages() {
  { dpkg-query -W -f='${Package} ${Status}\n' "$@" 2>/dev/null || true; } |
    awk '$NF == "installed" { print $1 }'
}

# Installs those of the given Debian packages that are missing, and never removes one.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian or Ubuntu, so these must be installed already: $*" >&2
    return
  fi
  local missing=() as_root=() package
  for package in "$@"; do
    [[ $(installed_packages "${package%|*}" "${package#*|}") ]] || missing+=("${package%|*}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2 </dev/null
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-remove --no-install-recommends "${missing[@]}" >&2 </dev/null || {
    echo "apt could not install these, or not without removing a package: ${missing[*]}" >&2
    return 1
  }
}

# build FOLDER TARGET [CMAKE_OPTION...]. A folder keeps its generator and earlier options.
build() {
  CMAKE_GENERATOR=Ninja cmake -S . -B "$1" --log-level=WARNING "${@:3}" >&2
  cmake --build "$1" --target "$2" --parallel "$(nproc)" >&2 </dev/null
}

# python_environment FOLDER REQUIREMENTS makes or updates a virtual environment.
python_environment() {
  cmp -s "$2" "$1/requirements.txt" && return
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
  cp "$2" "$1/requirements.txt"
}
