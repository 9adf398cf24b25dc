package main

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

func TestASuccessRateIsRoundedDownAndNoFurther(t *testing.T) {
	for delivered, want := range map[int]string{0: " 0% ", 290: " 29% ", 580: " 58% ", 999: " 99% ", 1000: " 100% "} {
		stats := wire.EndpointStats{Attempts: map[proxy.Code]int{proxy.Delivered: delivered, proxy.BadStatus: 1000 - delivered}}
		var table strings.Builder
		testenv.Must(t, printEndpoints(&table, []endpointReport{{Stats: stats, SuccessRate: successRate(stats)}}))
		if !strings.Contains(table.String(), want) {
			t.Errorf("%d of 1,000: got %s", delivered, &table)
		}
	}
}
