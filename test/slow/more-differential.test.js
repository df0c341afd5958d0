// The differential test again, on more sessions and other ones than `npm test` plays.
process.env.RUNS ??= "20";
process.env.SEED ??= "2";
await import("../e2e/differential.test.js");
