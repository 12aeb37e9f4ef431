# Save as .github/workflows/preview.yaml in the repository that has your policies/ folder.
# The secret PREVIEW_KUBECONFIG needs only to read. The comment names workloads, so keep the repository private.
name: Preview policies
on:
  pull_request:
    paths: ["policies/**"]
permissions:
  contents: read
  pull-requests: write
jobs:
  preview:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with: {ref: "${{ github.base_ref }}", path: base}
      - name: Install unsnag from your copy of its repository
        run: cargo install --locked --git https://git.example.com/platform/unsnag.git unsnag
      - name: Preview
        env:
          CONFIG: ${{ secrets.PREVIEW_KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        run: |
          printf '%s' "$CONFIG" > "$KUBECONFIG"
          against=()
          if [ -d base/policies ]; then against=(--against base/policies); fi
          unsnag preview -f policies "${against[@]}" -o markdown > preview.md
          unsnag preview -f policies "${against[@]}" -o json > preview.json
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: if [ -s preview.md ]; then gh pr comment "$NUMBER" --body-file preview.md --edit-last --create-if-none; fi
      - name: Allow no more than ten pods at once
        run: jq -e 'all(.policies[]; .worstCase.atOnce.pods <= 10)' preview.json
