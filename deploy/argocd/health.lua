-- The health of a RolloutPolicy, for Argo CD. It needs none of Lua's libraries.

local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "waiting for the ondelete operator to see this policy" }
end

local health = "Progressing"
if ready.status == "True" then
  health = "Healthy"
elseif conditions.Stalled ~= nil and conditions.Stalled.status == "True" then
  health = "Degraded"
elseif ready.reason == "Paused" or ready.reason == "Partitioned" or ready.reason == "PodHeld"
  or ready.reason == "Frozen" then
  health = "Suspended"
end
return { status = health, message = ready.reason .. ": " .. (ready.message or "") }
