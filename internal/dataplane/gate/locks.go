package gate

// Lock order. A goroutine that holds a lock on the left may take those on its right, and those on theirs, and no others:
//
//	session.mu         ->  devices.mu, retainedQuota.mu, commandSender.mu, sessionTable.mu
//	sessionTable.mu    ->  sessionState.mu  ->  link.mu
//	outflight.mu       ->  link.mu
//	link.wire          ->  link.mu
//
// Nothing is locked under devices.mu, retainedQuota.mu, link.mu, commandSender.mu, exchangeClient.mu, wills.mu or spool.mu.
// Nor under the locks of the limits: allowances.mu and queueShares.mu. Nor under that of presence.Tracker.
// Nor under those of the package backlog, which has its own order.
// So client.stop takes none of these, since it is called under devices.mu.
// The locks of the packages socket and tasks come last, and may be taken under any.
//
// Only link.wire is held while waiting for the network. Under any other lock, write
// with link.post, which does not block, and never with link.send.
