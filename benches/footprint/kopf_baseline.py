"""The least that a Kopf operator can do: switch a stalled OnDelete DaemonSet to RollingUpdate."""

from typing import Any

import kopf


@kopf.on.event("apps", "v1", "daemonsets")
async def switch(spec: kopf.Spec, status: kopf.Status, patch: kopf.Patch, **_: Any) -> None:
    is_behind: bool = status.get("updatedNumberScheduled", 0) < status.get("currentNumberScheduled", 0)
    if is_behind and spec["updateStrategy"]["type"] == "OnDelete":
        patch.spec["updateStrategy"] = {"type": "RollingUpdate"}
