# A patch for Argo CD's ConfigMap argocd-cm: the health of Holdkeeper's resources, from their conditions.
data:
  resource.customizations: |
    holdkeeper.dev/*:
      health.lua: |
        local status = obj.status or {}
        if status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "Holdkeeper has yet to see this spec"}
        end
        local health = {status = "Progressing"}
        for _, condition in ipairs(status.conditions or {}) do
          if condition.type == "Stalled" and condition.status == "True" then
            return {status = "Degraded", message = condition.message}
          elseif condition.type == "Ready" then
            health.message = condition.message
            if condition.status == "True" then
              health.status = "Healthy"
            elseif condition.reason == "Suspended" then
              health.status = "Suspended"
            end
          end
        end
        return health
