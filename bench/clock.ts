// A clock that jumps to the next thing due whenever the process has nothing to do, so hours replay in seconds.
import { setTimeout as sleep } from "node:timers/promises";

interface Appointment {
	at: number;
	ring(): void;
}

/** Shorter timers are Pi's and the bar's housekeeping, and stay real. */
const LEAST_VIRTUAL_MS = 1000;
const [GLANCE_MS, QUIET_GLANCES, BUSY_SHARE] = [2, 2, 0.3];

/** It takes over `Date` and long timers for the whole process, so each replay has a process of its own. */
export class VirtualClock {
	now = Date.now();
	private readonly timers = new Map<unknown, Appointment>();
	private readonly waits = new Set<Appointment>();
	private isRunning = false;

	constructor() {
		const { setTimeout: set, clearTimeout: clear } = globalThis;
		globalThis.Date = new Proxy(Date, {
			construct: (real, args) => Reflect.construct(real, args.length > 0 ? args : [this.now]),
			get: (real, key) => (key === "now" ? () => this.now : Reflect.get(real, key)),
		});
		const setVirtual = (work: (...args: unknown[]) => void, ms = 0, ...args: unknown[]): NodeJS.Timeout => {
			if (ms < LEAST_VIRTUAL_MS) return set(work, ms, ...args);
			const handle = set(() => {}, 0);
			this.timers.set(handle, { at: this.now + ms, ring: () => work(...args) });
			return handle;
		};
		const clearVirtual = (handle: NodeJS.Timeout): void => {
			this.timers.delete(handle);
			clear(handle);
		};
		Object.assign(globalThis, { setTimeout: setVirtual, clearTimeout: clearVirtual });
	}

	wait(ms: number): Promise<void> {
		return new Promise((ring) => {
			this.waits.add({ at: this.now + Math.max(1, Math.round(ms)), ring });
			if (!this.isRunning) void this.run();
		});
	}

	private async untilQuiet(): Promise<void> {
		for (let quiet = 0; quiet < QUIET_GLANCES; ) {
			const before = performance.eventLoopUtilization();
			await sleep(GLANCE_MS);
			quiet = performance.eventLoopUtilization(before).utilization < BUSY_SHARE ? quiet + 1 : 0;
		}
	}

	/** Time moves only while the replay waits for something, or every timeout would ring at once. */
	private async run(): Promise<void> {
		this.isRunning = true;
		while (this.waits.size > 0) {
			await this.untilQuiet();
			const [next] = [...this.waits, ...this.timers.values()].sort((a, b) => a.at - b.at) as [Appointment];
			this.now = Math.max(this.now, next.at);
			this.waits.delete(next);
			for (const [handle, timer] of this.timers) if (timer === next) this.timers.delete(handle);
			next.ring();
		}
		this.isRunning = false;
	}
}
