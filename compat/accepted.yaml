# Differences from the release that `make check-compat` reports, and that break nobody.
# Each entry is the reported line as `change`, and why it is safe as `reason`.
- change: "NodeUpdateGroup/v1alpha1.spec.windows[*].days: new rule self.all(day, size(day.trim()) >= 2 && ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'].exists(name, name.startsWith(day.trim().lowerAscii())))"
  reason: It replaces a rule, and accepts all that the old one did.
- change: "NodeUpdateGroup/v1alpha1.spec.windows[*].from: new rule self.matches('^ *(([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}|(0?[1-9]|1[0-2])(:[0-5][0-9]){0,2} *[aApP][mM]) *$')"
  reason: It replaces a rule, and accepts all that the old one did.
- change: "NodeUpdateGroup/v1alpha1.spec.windows[*].to: new rule self.matches('^ *(([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}|24(:00){1,2}|(0?[1-9]|1[0-2])(:[0-5][0-9]){0,2} *[aApP][mM]) *$')"
  reason: It replaces a rule, and accepts all that the old one did.
- change: >-
    VolumePolicy/v1alpha1.spec.claims[*].size: new rule type(self) != string ||
    self.matches(r'^\s*\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,9})?\s*$')
  reason: It is the release's pattern for the field, as a rule that has a message.
- change: "BackupSchedule/v1alpha1.spec.groupSnapshot: new rule !(has(self.claimSelector) && has(self.claimSelector.matchExpressions) && size(self.claimSelector.matchExpressions) > 0) || (oldSelf.hasValue() && (has(oldSelf.value().claimSelector) && has(oldSelf.value().claimSelector.matchExpressions) && size(oldSelf.value().claimSelector.matchExpressions) > 0))"
  reason: The snapshot controller never honoured them. A stored schedule may keep them, and goes on running.
- change: "BackupSchedule/v1alpha1.spec.retention: new rule has(self.maxAge) || has(self.deletedClaims) || [self.last, self.hourly, self.daily, self.weekly, self.monthly, self.yearly].exists(count, count != 0)"
  reason: It replaces a rule that accepted less.
- change: "BackupSchedule/v1alpha1.spec.retention: new rule !has(self.maxAge) || !self.maxAge.matches('M([^sS]|$)') || (oldSelf.hasValue() && has(oldSelf.value().maxAge) && oldSelf.value().maxAge == self.maxAge)"
  reason: The letter deleted backups that were meant to stay for months. A stored schedule may keep it, and goes on running.
- change: "BackupSchedule/v1alpha1.spec.retention: new rule !has(self.deletedClaims) || !self.deletedClaims.matches('M([^sS]|$)') || (oldSelf.hasValue() && has(oldSelf.value().deletedClaims) && oldSelf.value().deletedClaims == self.deletedClaims)"
  reason: It concerns only a field that the release did not have.
- change: "VolumePolicy/v1alpha1.spec.claimSelector.matchExpressions: new rule self.map(t, has(t.values) ? size(t.values) : 0).sum() <= 1000 || (oldSelf.hasValue() && oldSelf.value() == self)"
  reason: &long-selector Without a limit, one namespace could stop the process. A stored selector may keep its values, and still applies.
- change: "BackupSchedule/v1alpha1.spec.groupSnapshot.claimSelector.matchExpressions: new rule self.map(t, has(t.values) ? size(t.values) : 0).sum() <= 1000 || (oldSelf.hasValue() && oldSelf.value() == self)"
  reason: *long-selector
- change: "BackupSchedule/v1alpha1.spec.snapshots.claimSelector.matchExpressions: new rule self.map(t, has(t.values) ? size(t.values) : 0).sum() <= 1000 || (oldSelf.hasValue() && oldSelf.value() == self)"
  reason: *long-selector
- change: "NodeUpdateGroup/v1alpha1.spec.nodeSelector.matchExpressions: new rule self.map(t, has(t.values) ? size(t.values) : 0).sum() <= 1000 || (oldSelf.hasValue() && oldSelf.value() == self)"
  reason: *long-selector
- change: "BackupSchedule/v1alpha1.spec: new rule !has(self.verify) || has(self.snapshots) || (has(self.groupSnapshot) && has(self.groupSnapshot.claimSelector))"
  reason: It concerns only a field that the release did not have.
- change: "VolumePolicy/v1alpha1.spec.claims[*]: new rule !has(self.autoGrow) || !has(self.size) || !isQuantity(string(self.size)) || !isQuantity(string(self.autoGrow.maxSize)) || !quantity(string(self.size)).isGreaterThan(quantity(string(self.autoGrow.maxSize)))"
  reason: &auto-grow It concerns only a policy with autoGrow, which the release did not have.
- change: "VolumePolicy/v1alpha1.spec: new rule self.templateUpdate != 'Recreate' || !has(self.claims) || self.claims.all(c, !has(c.autoGrow) || c.autoGrow.together)"
  reason: *auto-grow
- change: "VolumePolicy/v1alpha1.spec: new rule !has(self.backupBeforeResize) || has(self.backupBeforeResize.timeout) || !has(self.claims) || self.claims.all(c, !has(c.autoGrow))"
  reason: *auto-grow
- change: "BackupSchedule/v1alpha1.spec: new rule !has(self.hooks) || !has(self.velero)"
  reason: It accepts every spec without the new field hooks.
