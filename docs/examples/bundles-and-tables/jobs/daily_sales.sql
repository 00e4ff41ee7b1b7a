-- Databricks notebook source
MERGE INTO IDENTIFIER(:daily_sales) AS stored
USING (
  SELECT ordered_on AS day, sum(amount) AS amount
  FROM IDENTIFIER(:orders)
  WHERE ordered_on >= date_sub(current_date(), int(:days))
  GROUP BY ordered_on
) AS fresh
ON stored.day = fresh.day
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *
