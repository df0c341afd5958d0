// From the start of a job to a summary that is ready: the model's notes or the digest, and the carried sections.

import { randomUUID } from "node:crypto";
import { KEPT_USAGE } from "../log/records.ts";
import type { Host } from "../pi/host.ts";
import { importInTurn } from "../pi/lifetime.ts";
import type { AgentRequests } from "../requests/agent-requests.ts";
import { NO_MODEL } from "../settings/schema.ts";
import type { SummaryClient } from "../summary/client.ts";
import type { Progress } from "../summary/transcript-route.ts";
import { withCarriedSections } from "./commit.ts";
import { splitAt } from "./cut.ts";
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

export async function writeReadySummary(host: Host, order: SummaryOrder): Promise<Ready> {
	const { job, instructions, client, progress, requests, takeSnapshot } = order;
	const { kept } = splitAt(job, requests.view.context);
	if (!kept.some(({ message }) => message === requests.live.answered?.reply))
		await requests.compareUnsent(client.signal);
	const request = summaryRequestFor(job, instructions, takeSnapshot(), requests.live.answered);
	const { writeSummary } = await importInTurn(() => import("../summary/summariser.ts"));
	const { digestOf } = await importInTurn(() => import("../summary/digest.ts"));
	const { text, route, model } =
		job.writer === "digest"
			? { text: digestOf(request), route: job.writer, model: NO_MODEL }
			: await writeSummary(host, request, client, progress);
	client.signal.throwIfAborted();
	const { meter, cache } = takeSnapshot();
	const content = withCarriedSections(host, meter, job, text);
	const spent = client.spent();
	const isRecorded = spent && host.file.appendUsage({ ...spent, kind: KEPT_USAGE });
	const { writer, isLastResort, waitingSince, ...cutAndOrigin } = job;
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
