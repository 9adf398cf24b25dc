package ratelimit_test

import (
	"fmt"
	"testing"

	"github.com/postern/postern/ratelimit"
)

func TestEachOrganizationLeavesAQuarterOfABudget(t *testing.T) {
	budget := ratelimit.NewBudget(640)
	takeAll := func(org string) (taken int) {
		for taken < 1000 && budget.Take(org, 10) {
			taken += 10
		}
		return taken
	}
	taken := map[string]int{}
	for _, org := range []string{"a", "b", "c", "d", "e"} {
		taken[org] = takeAll(org)
	}
	if got := fmt.Sprint(taken); got != "map[a:480 b:120 c:30 d:10 e:0]" {
		t.Errorf("they took %s", got)
	}
	for org, amount := range taken {
		budget.Return(org, amount)
	}
	if again := takeAll("e"); again != 480 {
		t.Errorf("%d could be taken afterwards", again)
	}
}

func TestAnAmountAboveTheBudgetShutsNobodyOut(t *testing.T) {
	budget := ratelimit.NewBudget(100)
	got := []bool{budget.Take("a", 500), budget.Take("a", 1), budget.Take("b", 500), budget.Take("c", 1)}
	budget.Return("a", 500)
	if got = append(got, budget.Take("c", 1)); fmt.Sprint(got) != "[true false true false true]" {
		t.Errorf("got %v", got)
	}
}
