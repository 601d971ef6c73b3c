// Forms and dialogs. They show why they were refused, and keep what was typed.

import { session } from "../api.js";
import { useLayoutEffect, useRef, useState } from "../lib/hooks.js";
import { h } from "./dom.js";
import { Store, useStore } from "./state.js";
import { SteadyButton } from "./steady.js";

/** @type {(label: string, control: Child, hint?: Child) => Child} */
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

/**
 * @param {Record<string, unknown>} props
 * @param {string[][]} options pairs of a value and its text
 */
export const choice = (props, options) => h("select", props, options.map(([value, text]) => h("option", { key: value, value }, text)));

/** @type {(props: Record<string, unknown>, unchanged: string) => Child} */
export const modelChoice = (props, unchanged) => choice(props, [["", unchanged], ...session.server.models.map((name) => [name, name])]);

/**
 * @param {(name: keyof Limits) => Record<string, unknown>} propsOf gives each input its name, and its value or placeholder
 */
export function limitFields(propsOf) {
  /** @type {(label: string, name: keyof Limits, step: number | string) => Child} */
  const number = (label, name, step) => field(label, h("input", { type: "number", min: 0, step, ...propsOf(name) }));
  return h(".columns.limits", number("Dollars", "cost_usd", "any"), number("Tokens", "tokens", 1), number("Steps", "steps", 1),
    number("Calls per tool", "calls_per_tool", 1), field("Working time", h("input", propsOf("duration"))));
}

/** @param {Fields} values */
export const limitsOf = (values) => ({
  duration: values.duration.trim(), cost_usd: Number(values.cost_usd), tokens: Number(values.tokens),
  steps: Number(values.steps), calls_per_tool: Number(values.calls_per_tool),
});

/** @param {Event} event */
const fieldsOf = (event) => /** @type {Fields} */ (Object.fromEntries(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))));

/**
 * @param {object} props
 * @param {(values: Fields) => Promise<unknown>} props.submit
 * @param {(busy: boolean) => Child} props.buttons
 * @param {Store<Fields>} [props.draft] is given the fields as they are typed
 * @param {string} [props.why] an error to show before anything is sent
 * @param {Child} [props.children]
 */
export function Form({ submit, buttons, draft, why, children }) {
  const [busy, setBusy] = useState(false);
  const [refusal, setRefusal] = useState(/** @type {string | undefined} */ (undefined));
  /** @param {SubmitEvent} event */
  async function onSubmit(event) {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setRefusal(await submit(fieldsOf(event)).then(() => "", (error) => error.message));
    setBusy(false);
  }
  const onInput = (/** @type {Event} */ event) => draft?.set(fieldsOf(event));
  return h("form", { onSubmit, onInput, "aria-busy": busy }, children, h("p.alert", { role: "alert" }, refusal ?? why), h(".actions", buttons(busy)));
}

/** @typedef {{title: string, verb?: string, submit?: (values: Fields) => Promise<unknown>, draft?: Store<Fields>, content: Child[]}} Question */
const asked = new Store(/** @type {Question | null} */ (null));

/**
 * Opens a dialog, which stays as it is whatever happens to the page behind it. Without a verb it only informs.
 * @param {Omit<Question, "content">} question
 * @param {...Child} content
 */
export const ask = (question, ...content) => asked.set({ ...question, content });

/** @param {Question} question */
function Dialog({ title, verb, submit, draft, content }) {
  const box = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const close = () => box.current?.close();
  useLayoutEffect(() => {
    box.current?.showModal();
    addEventListener("hashchange", close);
    return () => removeEventListener("hashchange", close);
  }, []);
  const buttons = (/** @type {boolean} */ busy) => [
    h("button", { type: "button", onClick: close }, "Close"), verb && h(SteadyButton, { kind: "primary", busy }, verb),
  ];
  return h("dialog", { ref: box, onClose: () => asked.set(null), "aria-label": title },
    h("h2", title), h(Form, { submit: async (values) => submit?.(values).then(close), buttons, draft }, content));
}

export function Dialogs() {
  const question = useStore(asked);
  return question && h(Dialog, { ...question, key: question.title });
}
