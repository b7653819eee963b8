# On a tag such as v0.1.0, publishes the image and the chart to ghcr.io, and the wheel as a GitHub release.
# The tag must equal the version in pyproject.toml. The image is ghcr.io/OWNER/dibs-operator:X.Y.Z, for amd64 and arm64,
# and the chart is oci://ghcr.io/OWNER/charts/dibs, with that image as its default.
# This workflow has never run. The tests lint it with actionlint, and run its steps that check the tag and package the chart.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4

      - name: Check the tag
        run: |
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version = \"$version\"" pyproject.toml; then
            echo "The tag $GITHUB_REF_NAME is not the version in pyproject.toml" >&2
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"
          # A registry takes only lower case.
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"

      - name: Package the chart
        run: |
          sed -i "s|^  repository: dibs-operator$|  repository: $REGISTRY/dibs-operator|" charts/dibs/values.yaml
          helm package charts/dibs --version "$VERSION" --app-version "$VERSION" --destination dist

      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist .

      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      # The image goes first, so that no published chart names one that is missing.
      - name: Publish the image
        uses: docker/build-push-action@v7
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.REGISTRY }}/dibs-operator:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}

      - name: Publish the chart
        run: helm push "dist/dibs-$VERSION.tgz" "oci://$REGISTRY/charts"

      - name: Publish the wheel
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/*.whl --verify-tag --generate-notes
