#!/usr/bin/env bash
# Fills dist/ with the archives, the Debian packages and their checksums.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022
shopt -s nullglob
manual=(./*.md docs)

version=${1-}
if [[ ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]]; then
	echo "make dist: '$version' is not a version; for example: make dist VERSION=v1.2.3" >&2
	exit 2
fi
if ! command -v dpkg-deb >/dev/null; then
	echo "make dist: needs dpkg-deb and GNU tar, as on Debian or Ubuntu" >&2
	exit 2
fi
# To dpkg, only a tilde sorts before the release.
deb_version=$(tr - '~' <<<"${version#v}")

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf dist
mkdir dist "$stage/completions"

pack_deb() {
	local binary=$1 arch=$2 root=$stage/deb-$2
	install -D -m 0755 "$binary" "$root/usr/bin/postern"
	install -D -m 0644 -t "$root/usr/lib/systemd/system" deploy/systemd/*.service
	install -D -m 0600 -t "$root/etc/postern" deploy/systemd/*.env
	mkdir -p "$root/usr/share/doc/postern"
	cp -R "${manual[@]}" "$root/usr/share/doc/postern"
	install -D -m 0644 "$stage/completions/postern.bash" "$root/usr/share/bash-completion/completions/postern"
	install -D -m 0644 "$stage/completions/postern.zsh" "$root/usr/share/zsh/vendor-completions/_postern"
	install -D -m 0644 "$stage/completions/postern.fish" "$root/usr/share/fish/vendor_completions.d/postern.fish"
	install -D -m 0755 -t "$root/DEBIAN" deploy/package/postinst deploy/package/prerm
	printf '/etc/postern/%s.env\n' postern confine >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$deb_version/; s/@ARCH@/$arch/" deploy/package/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" dist
}

deploy/package/build.sh "$version" "$stage/postern"
for shell in bash zsh fish; do
	"$stage/postern" completion "$shell" >"$stage/completions/postern.$shell"
done

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	name=postern-$version-$os-$arch
	GOOS=$os GOARCH=$arch deploy/package/build.sh "$version" "$stage/$name/postern"
	cp -R "${manual[@]}" "$stage/completions" "$stage/$name"
	tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
	if [[ $os == linux ]]; then
		pack_deb "$stage/$name/postern" "$arch"
	fi
done

cd dist
sha256sum postern* >SHA256SUMS
cat SHA256SUMS
