package accounts

import "time"

// SetLease shortens the lease on a refresh.
func (s *Store) SetLease(lease time.Duration) { s.lease = lease }
