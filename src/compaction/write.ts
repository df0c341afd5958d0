// From the start of a job to a summary that is ready: the model's notes or the digest, and the carried sections.

import { randomUUID } from "node:crypto";
import { KEPT_USAGE } from "../log/records.ts";
import { withoutSections } from "../log/tags.ts";
import type { Host } from "../pi/host.ts";
import { importInTurn } from "../pi/lifetime.ts";
import { canUseRecall } from "../recall/tool.ts";
import type { AgentRequests } from "../requests/agent-requests.ts";
import { NO_MODEL } from "../settings/schema.ts";
import type { SummaryClient } from "../summary/client.ts";
import type { Progress } from "../summary/transcript-route.ts";
import { checkFreesRoom, withCarriedSections } from "./commit.ts";
import { isRedo } from "./cut.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Ready, Writing } from "./state.ts";
import { summaryRequestFor } from "./summary-request.ts";

export interface SummaryOrder {
	job: Writing;
	instructions: string | undefined;
	client: SummaryClient;
	progress: Progress;
	requests: AgentRequests;
	takeSnapshot(): Snapshot;
}

/** The user may just have told an extension to hide something. A summary before a break pays only from the cache. */
const TRUST = { user: "nothing", size: "thisRun", break: "lastRequest" } as const;

export async function writeReadySummary(host: Host, order: SummaryOrder): Promise<Ready> {
	const { job, instructions, client, progress, requests, takeSnapshot } = order;
	const { comparison, live } = requests;
	await comparison.compareContext(TRUST[job.cause], job.lastEntryId);
	if (job.method === "model" && isRedo(job, requests.view.context)) await comparison.compareAgain();
	const repeatable = comparison.isAnsweredRequestOutdated ? undefined : live.answered;
	const snapshot = takeSnapshot();
	const hasRecall = snapshot.settings.recall !== false && canUseRecall(host.pi, snapshot.view);
	const request = { ...summaryRequestFor(job, instructions, snapshot, repeatable), hasRecall };
	const { writeSummary } = await importInTurn(() => import("../summary/summariser.ts"));
	const { digestOf } = await importInTurn(() => import("../summary/digest.ts"));
	const { text, route, model } =
		job.method === "digest"
			? { text: digestOf(request), route: job.method, model: NO_MODEL }
			: await writeSummary(host, request, client, progress);
	client.signal.throwIfAborted();
	const { meter, cache } = takeSnapshot();
	const content = withCarriedSections(host, meter, job, text);
	checkFreesRoom(content, job, meter);
	const spent = client.spent();
	const isRecorded = spent && host.file.appendUsage({ ...spent, kind: KEPT_USAGE });
	const { method, isLastResort, waitingSince, ...cutAndOrigin } = job;
	return {
		...cutAndOrigin,
		...content,
		[isRecorded ? "recordedUsage" : "usage"]: spent?.usage,
		kind: "ready",
		id: randomUUID(),
		route,
		model,
		retention: cache.retention,
		lastSeenEntryId: route === "cached" ? job.lastSeenEntryId : undefined,
		summaryMs: Date.now() - job.startedAt,
		waitedMs: 0,
	};
}

/** Requests may have changed since the summary was written. Its notes stay, and its sections are built anew. */
export async function withFreshSections(
	host: Host,
	{ comparison, meter }: AgentRequests,
	ready: Ready,
): Promise<Ready> {
	// If a handler throws, what the last request showed still holds.
	await comparison.compareContext(TRUST[ready.cause === "user" ? "user" : "size"], ready.lastEntryId).catch(() => {});
	return { ...ready, ...withCarriedSections(host, meter, ready, withoutSections(ready.text)) };
}
