package jetstream

import "testing"

func TestLargeRecordsAfterManySmallOnesStayWithinTheLimit(t *testing.T) {
	for small := 1; small < 5000; small++ {
		if most := 300*small + nextFetch(small, 300*small)*512<<10; most > 10<<20 {
			t.Fatalf("after %d small records, a delivery can have %d bytes", small, most)
		}
	}
}

func TestADeliveryStaysNearItsSizeWhenRecordsDiffer(t *testing.T) {
	const small, large = 300, 512 << 10
	for name, size := range map[string]func(record int) int{
		"all large":            func(int) int { return large },
		"all small":            func(int) int { return small },
		"a small one in front": func(record int) int { return small + min(record, 1)*large },
		"alternating":          func(record int) int { return small + record%2*large },
	} {
		records, bytes := 1, size(0)
		for bytes < gatherBytes {
			for range nextFetch(records, bytes) {
				records, bytes = records+1, bytes+size(records)
			}
		}
		if bytes > 2*gatherBytes {
			t.Errorf("%s: %d records of %d bytes in all", name, records, bytes)
		}
	}
}
