name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  installs:
    uses: ./.github/workflows/installs.yaml

  # The command line, for workstations. It uses musl, since a static glibc would load the host's own resolver modules.
  binary:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: aarch64-apple-darwin}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo CC=musl-gcc >> "$GITHUB_ENV"
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - run: cargo build --locked --release --package ondelete --target "$TARGET"
      - name: Check that the tag is the version
        run: test "$("target/$TARGET/release/ondelete" --version)" = "ondelete ${GITHUB_REF_NAME#v}"
      - run: tar -czf "ondelete-$GITHUB_REF_NAME-$TARGET.tar.gz" LICENSE -C "target/$TARGET/release" ondelete
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.target }}
          path: ondelete-*.tar.gz

  image:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    # The image takes its glibc and its roots from the system that builds it, and anyone can get this one.
    container:
      image: rust:1.95-bookworm
    env:
      ARCHIVE: target/image/${{ matrix.architecture }}.tar
    steps:
      - uses: actions/checkout@v4
      - name: Let git read a checkout that the runner's user owns
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates jq libc6-dev umoci
      - run: deploy/image/build --output "$ARCHIVE" --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - name: Check that the image starts, that the tag is its version, and that the binary is at most 18 MB
        run: |
          mkdir target/layout
          tar -xf "$ARCHIVE" -C target/layout
          umoci raw unpack --rootless --image "target/layout:${GITHUB_REF_NAME#v}" target/root
          test "$(chroot --userspec=65532:65532 target/root /ondelete --version)" = "ondelete ${GITHUB_REF_NAME#v}"
          test "$(stat --format=%s target/root/ondelete)" -le 18000000
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [test, installs, binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    env:
      # A host and a path, to which /ondelete and /charts are added. Without it, nothing is pushed.
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {pattern: binary-*, path: dist, merge-multiple: true}
      - uses: actions/download-artifact@v4
        with: {pattern: image-*, path: images, merge-multiple: true}
      - run: deploy/image/combine "dist/ondelete-$GITHUB_REF_NAME-oci.tar" images/amd64.tar images/arm64.tar
      - name: Point the chart at the image that will be pushed
        if: env.REGISTRY != ''
        run: |
          sed -i "s|^  repository: ondelete$|  repository: $REGISTRY/ondelete|" deploy/chart/values.yaml
          grep -F "repository: $REGISTRY/ondelete" deploy/chart/values.yaml
      - run: helm package deploy/chart --destination dist && cp crds/rollout*.yaml dist
      - run: sha256sum -- * > SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}

  # A job of its own, so that a push that fails can be run again and the release keeps its files.
  push:
    needs: publish
    if: vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - run: gh release download "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --pattern '*-oci.tar' --pattern '*.tgz'
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Log in
        run: |
          : "${USERNAME:?set the secret REGISTRY_USERNAME}" "${PASSWORD:?set the secret REGISTRY_PASSWORD}"
          printenv PASSWORD | skopeo login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}"
          printenv PASSWORD | helm registry login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}"
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Push the image of both architectures
        run: |
          skopeo copy --all --preserve-digests \
            "oci-archive:ondelete-$GITHUB_REF_NAME-oci.tar" "docker://$REGISTRY/ondelete:${GITHUB_REF_NAME#v}"
      - run: helm push "ondelete-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"
