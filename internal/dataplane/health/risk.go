package health

// Risk is a setting of a queue under which a promise may not hold, though messages flow.
type Risk struct {
	// Reason becomes a condition's reason.
	Reason string `json:"reason"`
	// Message says what to change. It never holds a secret.
	Message string `json:"message"`
}

// The reasons of risks. Users' alerts match on them, so they never change.
const (
	RiskRecordLimit    = "RecordLimitTooLow"
	RiskShortRetention = "ShortRetention"
	RiskOneReplica     = "WeakReplication"
	RiskDropsMessages  = "MayDropMessages"
	RiskUnsyncedVolume = "UnsyncedVolume"
	RiskUnverified     = "SettingsUnreadable"
)
