// When an idle Pi may be asked to compact. Whatever is put off here happens with the next prompt.
import type { Host } from "../pi/host.ts";
import type { Pipeline } from "./pipeline.ts";

export class BetweenRuns {
	private readonly host: Host;
	private readonly pipeline: Pipeline;
	private readonly refresh: () => void;
	/** An unprompted compaction must not follow Esc, nor race a prompt that is on its way to a run. */
	private mayActUnprompted = true;
	/** A compaction redraws the chat, which would wipe a running `!` command. Pi does not say when that has ended. */
	private mayHaveShellRunning = false;

	constructor(host: Host, pipeline: Pipeline, refresh: () => void) {
		this.host = host;
		this.pipeline = pipeline;
		this.refresh = refresh;
	}

	/** Pi holds the prompt until this resolves, so it cannot be refused. */
	prompted(): Promise<unknown> | undefined {
		this.mayActUnprompted = false;
		this.mayHaveShellRunning = false;
		return this.pipeline.compactIfDue(true);
	}

	turnEnded(): void {
		this.mayActUnprompted = !this.host.ctx.signal?.aborted;
	}

	shellStarted(): void {
		this.mayHaveShellRunning = this.host.ctx.mode === "tui";
	}

	/** The user has typed `/auto-compact now`. */
	asked(): Promise<void> {
		this.mayHaveShellRunning = false;
		return this.compactIfDue();
	}

	summaryReady(isRequested: boolean): void {
		const { ctx, notices } = this.host;
		void this.compactIfDue();
		const isPutOff = isRequested && ctx.isIdle() && !this.pipeline.isRunning;
		if (isPutOff) notices.answer("The summary is ready, and takes effect with the next prompt in this session.");
	}

	async compactIfDue(): Promise<void> {
		const { lifetime, ctx } = this.host;
		await lifetime.guard(() => {
			const mayBlockPrompts = ctx.mode === "tui" && this.mayActUnprompted;
			const compaction = this.mayHaveShellRunning ? undefined : this.pipeline.compactIfDue(mayBlockPrompts);
			this.refresh();
			return compaction;
		});
		await lifetime.guard(this.refresh);
	}
}
