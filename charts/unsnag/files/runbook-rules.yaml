# What a Runbook may target and set. The chart and the program both read this file.
# The first rule that matches decides: it refuses if it has a `why`. What no rule matches is allowed.

# Matched against GROUP/KIND.
targets:
  - match: '^(rbac\.authorization\.k8s\.io|admissionregistration\.k8s\.io|unsnag\.dev)/|^/Secret$'
    why: Secrets, RBAC, admission configuration and unsnag's own kinds cannot be targets or related

# Matched against GROUP/KIND, a space, and the path.
paths:
  - match: '/unsnag\.dev~1'
    why: unsnag.dev/ keys are unsnag's own
  - match: '^\S* /metadata/(labels|annotations)/[^/]+$'
  - match: '^\S* /metadata(/|$)'
    why: of the metadata, only one label or one annotation can be set
  - match: '^\S* /(apiVersion|kind|status)(/|$)'
    why: apiVersion, kind and the status cannot be set
  - match: '^apps/\S* /spec/updateStrategy(/|$)'
    why: an update strategy replaces pods with no check; use the problem OnDeleteRolloutStalled or StatefulSetRolloutStalled
  - match: '^/Pod |^\S* .*(?i:templates?|templatespec|podspec|containers)(/|$)'
    why: pod specs and templates cannot be set
  - match: '^\S* .*/(taints|finalizers|ownerReferences)(/|$)'
    why: taints, finalizers and owner references cannot be set
